"""Trained models: loading, running, decoding and scoring."""
