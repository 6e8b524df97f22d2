"""Integer inference on the CPU: the LSTM, affine transforms, and their scales."""
