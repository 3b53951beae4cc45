# For an ONNX file, such as PP-OCR's: its raw outputs.
task: network
colour: BGR
mean: 0.5
std: 0.5
