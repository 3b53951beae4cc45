# YOLOv3 trained on COCO, with PaddleDetection's defaults.
task: detection
size: [608, 608]        # input height and width; --size, or a size fixed in the graph, overrides it
fit: stretch
interpolation: cubic
colour: RGB
scale: 1/255            # the network gets (pixel * scale - mean) / std
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
# The COCO Consortium's 80 categories. For other classes, use --labels FILE.
labels: [
  person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
  fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
  bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
  sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle,
  wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
  hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv,
  laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator,
  book, clock, vase, scissors, teddy bear, hair drier, toothbrush
]
