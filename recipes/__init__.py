"""Runnable recipes, and the bundled corpus."""
