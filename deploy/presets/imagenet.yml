# An ImageNet-style classifier. Copy this file to change it, and pass the copy with --config.
task: classification
size: [224, 224]        # input height and width; --size, or a size fixed in the graph, overrides it
fit: crop               # scale the short side to short_side, then cut out the centre
short_side: 256
interpolation: linear   # nearest, linear, cubic, area, lanczos; pil_linear, pil_cubic, ...
colour: RGB             # the channel order that the network takes: RGB or BGR
scale: 1/255            # the network gets (pixel * scale - mean) / std
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
multi_label: false      # true scores each class with a sigmoid instead of a softmax
# Give the class names with --labels FILE, or here as `labels: [cat, dog]`.
