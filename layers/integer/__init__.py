"""The int8 layers that `nervpy quantize` makes."""
