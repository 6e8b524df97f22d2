"""Presets that recipes include."""
