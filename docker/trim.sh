#!/bin/sh
# Remove from a virtual environment what running a model never touches.
set -eu
cd "$1"/lib/python3*/site-packages

rm -rf onnx/backend/test onnx/test
rm -rf cv2/data/*.xml
# OpenVINO's own headers stay, since they tell whether the kernels fit it.
rm -rf openvino/include/oneapi openvino/include/tbb
rm -f openvino/libs/libopenvino_pytorch_frontend* openvino/libs/libopenvino_tensorflow*frontend*
rm -f openvino/libs/libopenvino_gguf_frontend*
find numpy -type d -name tests -prune -exec rm -rf {} +
