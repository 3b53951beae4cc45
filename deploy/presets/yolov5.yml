# YOLOv5 or YOLOv7, exported to ONNX. Class names stored in that file replace the labels below.
task: detection
size: [640, 640]        # input height and width; --size, or a size fixed in the graph, overrides it
fit: letterbox          # keep the aspect ratio, centre the image, and pad with pad_value
pad_value: 114
interpolation: linear
colour: RGB
scale: 1/255
nms_threshold: 0.45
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
