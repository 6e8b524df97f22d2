"""The command line: thin commands over the Python API. Each imports what it needs, so `--help` is instant."""

from nervpy.cli import models, predict, training  # noqa: F401, since importing a command registers it
from nervpy.cli.base import main

__all__ = ["main"]
