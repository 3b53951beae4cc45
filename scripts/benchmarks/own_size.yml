# As PaddleSeg runs a model whose config does not resize.
task: segmentation
mean: 0.5
std: 0.5
