"""Runs traced arithmetic: with array operations, or compiled for a CPU or a GPU."""
