"""Other tools' model files. A module here is named after its suffix, as in `to_onnx`, and has `export`."""
