# For a model that comes without a config: PaddleOCR's text direction classifier.
task: classification
colour: BGR
mean: 0.5
std: 0.5
