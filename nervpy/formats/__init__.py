"""Other tools' model files.

A module `to_SUFFIX` registers a format for `export`, and is imported when that suffix is asked for.
A module `from_TOOL` has `takes(files)` and `load(files, overrides)`.
"""

import pkgutil


def modules(prefix: str) -> list[str]:
    """What follows the prefix, in the names of the modules that have it."""
    return [
        found.name.removeprefix(prefix) for found in pkgutil.iter_modules(__path__) if found.name.startswith(prefix)
    ]
