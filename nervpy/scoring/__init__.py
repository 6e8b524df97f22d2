"""Scores a model on a corpus."""
