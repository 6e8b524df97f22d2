"""Lets a run save before Ctrl-C or SIGTERM ends it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


@contextmanager
def deferred() -> Iterator[list[int]]:
    """Gives the signals that have come, for the caller to act on. A second Ctrl-C interrupts at once."""
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    is_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def leave(is_interrupt: bool) -> NoReturn:
    raise KeyboardInterrupt if is_interrupt else SystemExit(128 + signal.SIGTERM)
