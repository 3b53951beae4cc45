# RF-DETR, in an ONNX file from before it stored its settings there. Name its classes with --labels.
task: detection
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
outputs: rfdetr
