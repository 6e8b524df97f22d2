"""Threads, and the processes that share a run."""
