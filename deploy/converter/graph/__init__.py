"""The graph that is built at export, and its ONNX file."""
