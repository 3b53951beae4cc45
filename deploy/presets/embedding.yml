# A network that turns a picture into one vector, with PaddleClas's recognition defaults.
task: embedding
size: [224, 224]        # height, width; a size that the graph declares, or --size, comes first
fit: stretch
interpolation: linear
colour: RGB
scale: 1/255            # the network gets (pixel * scale - mean) / std
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
