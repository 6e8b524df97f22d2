"""From a model's output frames to labels, text and events."""
