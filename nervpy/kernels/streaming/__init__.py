"""The back end that runs a frame program on the CPU, as frames come."""
