# YOLOv8 or a later one, in an ONNX file that has lost Ultralytics' metadata.
task: detection
size: [640, 640]        # input height and width; --size, or a size fixed in the graph, overrides it
fit: letterbox          # keep the aspect ratio, centre the image, and pad with pad_value
pad_value: 114
interpolation: linear
colour: RGB
scale: 1/255
nms_threshold: 0.7
labels: coco            # the COCO Consortium's 80 categories; for others, use --labels FILE
