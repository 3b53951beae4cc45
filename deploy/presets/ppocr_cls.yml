# PaddleOCR 3's classifier of lines that are upside down. A graph that is PaddleOCR 2's gets
# ppocr_cls_v2 in its place.
task: classification
size: [80, 160]
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
labels: [0_degree, 180_degree]
