"""Runs a model on frames or audio as they come."""
