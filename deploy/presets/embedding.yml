# A network that turns an image into one vector, with PaddleClas's recognition defaults.
task: embedding
size: [224, 224]        # input height and width; --size, or a size fixed in the graph, overrides it
fit: stretch
interpolation: linear
colour: RGB
scale: 1/255            # the network gets (pixel * scale - mean) / std
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
