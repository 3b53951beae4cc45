# A semantic segmenter with PaddleSeg's defaults. Each picture runs at its own size, unless the graph
# declares one or --size gives one. In a copy, `multiple: 32` and `max_side: 2048` limit that size.
task: segmentation
fit: stretch            # `pad` keeps the aspect ratio, and pads with pad_value (0 to 255)
interpolation: linear
colour: RGB
scale: 1/255            # the network gets (pixel * scale - mean) / std
mean: [0.5, 0.5, 0.5]
std: [0.5, 0.5, 0.5]
