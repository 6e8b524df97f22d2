"""The error that reports a user's mistake, and help in wording it."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from nervpy.advice import installing

# Other tools' words, whose nearest spelling here would mislead.
SYNONYMS = {
    "linear": "affine",
    "dense": "affine",
    "proj_size": "projection",
    "hidden_size": "size",
    "bidirectional": "direction",
    "nonlinearity": "activation",
    "lr": "lrate",
    "learning_rate": "lrate",
    "weight_decay": "wcost",
}


class NervpyError(Exception):
    """Something that the user can put right. The command line prints it without a traceback."""

    is_located = False


class NervpyWarning(UserWarning):
    """The result may be worse than the user expects. The command line prints it as one line."""


def unknown(kind: str, name: object, known: Iterable[str]) -> NervpyError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = sorted(set(known))
    if (ours := SYNONYMS.get(str(name).lower())) in choices:
        return NervpyError(f"unknown {kind} {name!r}; here it is called {ours!r}")
    if nearest := difflib.get_close_matches(str(name).lower(), choices, n=1):
        return NervpyError(f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?")
    return NervpyError(f"unknown {kind} {name!r}" + (f"; choose from {abridge(choices, 40)}" if choices else ""))


def abridge(names: Iterable[object], most: int = 5) -> str:
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


@contextmanager
def located(place: object, once: bool = False) -> Iterator[None]:
    """Put a file, key or layer in front of any NervpyError raised inside. Of nested places `once`, the innermost."""
    try:
        yield
    except NervpyError as error:
        if place and not (once and error.is_located):
            error.args, error.is_located = (f"{place}: {error}",), once or error.is_located
        raise


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the import of an optional package."""
    try:
        yield
    except ImportError as error:
        raise NervpyError(f"{purpose} needs {error.name or error}: {installing(extra)}") from None
