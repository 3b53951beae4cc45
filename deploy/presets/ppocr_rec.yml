# A PP-OCR text recogniser. Its dictionary comes from the ONNX file's metadata, or from --labels.
task: text_recognition
size: [48, 320]         # a line's height, and its least width
max_side: 3200
colour: BGR
mean: 0.5
std: 0.5
