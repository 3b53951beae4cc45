"""From a Paddle program or a foreign ONNX graph to opset-10 ONNX with a card."""
