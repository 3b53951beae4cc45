# YOLOX, exported to ONNX with its decoding or without.
task: detection
size: [640, 640]        # input height and width; --size, or a size fixed in the graph, overrides it
fit: pad                # keep the aspect ratio, and pad the right and the bottom
pad_value: 114
rounding: down
colour: BGR
scale: 1
outputs: yolox
nms_threshold: 0.45
labels: coco            # the COCO Consortium's 80 categories; for others, use --labels FILE
