# YOLOv7, exported to ONNX with --end2end.
task: detection
size: [640, 640]        # input height and width; --size, or a size fixed in the graph, overrides it
fit: letterbox
outputs: yolov7_rows
labels: coco            # the COCO Consortium's 80 categories; for others, use --labels FILE
