"""`nervpy new`: looks at a corpus, and writes a recipe for it."""
