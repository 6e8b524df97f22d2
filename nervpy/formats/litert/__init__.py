"""The back end for LiteRT and TFLite Micro."""
