# A semantic segmenter with PaddleSeg's defaults. Give the size with --size if the graph has none.
task: segmentation
fit: stretch            # `pad` keeps the aspect ratio, and fills with pad_value (grey levels)
interpolation: linear
colour: RGB
scale: 1/255            # the network gets (pixel * scale - mean) / std
mean: [0.5, 0.5, 0.5]
std: [0.5, 0.5, 0.5]
