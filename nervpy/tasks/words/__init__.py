"""From a recogniser's frames to words: lexicons, language models, the search, and word times."""
