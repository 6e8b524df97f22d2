"""Where matrices live, and the context that a step runs in."""
