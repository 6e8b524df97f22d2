"""Corpora, features, augmentation and batches."""
