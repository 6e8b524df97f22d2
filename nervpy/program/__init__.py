"""Traced arithmetic, and the frame program that a model is lowered to for inference. It needs only NumPy."""
