# An ImageNet-style classifier. Copy this file to change it, and pass the copy with --config.
task: classification
size: [224, 224]        # height, width; a size that the graph declares, or --size, comes first
fit: crop               # scale the short side to short_side, then cut out the centre
short_side: 256
interpolation: linear   # nearest, linear, cubic, area, lanczos; pil_linear, pil_cubic, ...
colour: RGB             # the order that the network takes: RGB or BGR
scale: 1/255            # the network gets (pixel * scale - mean) / std
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
multi_label: false      # true scores each class by a sigmoid, not a softmax
# Give names with --labels FILE, or here as `labels: [cat, dog]`.
