# YOLO-NAS, exported to ONNX in the flat format.
task: detection
size: [640, 640]        # input height and width; --size, or a size fixed in the graph, overrides it
fit: letterbox
scale: 1                # its graph scales the pixels; 1/255 if exported with preprocessing=False
outputs: yolonas_rows
labels: coco            # the COCO Consortium's 80 categories; for others, use --labels FILE
