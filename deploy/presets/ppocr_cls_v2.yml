# PaddleOCR 2's classifier of lines that are upside down.
task: classification
size: [48, 192]
fit: line               # scale to that height, and pad or squeeze to that width
colour: BGR
mean: 0.5
std: 0.5
labels: [0_degree, 180_degree]
