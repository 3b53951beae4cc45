"""Read an ONNX file that was made elsewhere."""
