"""Results for files, corpora and pipes."""
