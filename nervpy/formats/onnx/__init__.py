"""The back end for ONNX."""
