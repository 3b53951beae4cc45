# YOLOv8 or a later one, exported to ONNX. Names that the file itself holds replace the labels below.
task: detection
size: [640, 640]        # height, width; a size that the graph declares, or --size, comes first
fit: letterbox          # keep the aspect ratio, and centre the picture on grey
pad_value: 114
interpolation: linear
colour: RGB
scale: 1/255
nms_threshold: 0.7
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
