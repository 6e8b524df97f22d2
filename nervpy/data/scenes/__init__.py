"""Scenes: recordings as a microphone would give them, among pauses and over a noise floor.

`plan` decides where everything goes, from lengths alone. `mixer` makes the audio, and `labels` what follows from it.
"""
