# YOLOv3 trained on COCO, with PaddleDetection's defaults.
task: detection
size: [608, 608]        # input height and width; --size, or a size fixed in the graph, overrides it
fit: stretch
interpolation: cubic
colour: RGB
scale: 1/255            # the network gets (pixel * scale - mean) / std
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
labels: coco            # the COCO Consortium's 80 categories; for others, use --labels FILE
