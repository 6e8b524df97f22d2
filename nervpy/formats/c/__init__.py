"""The C back end: one file from samples to the answer."""
