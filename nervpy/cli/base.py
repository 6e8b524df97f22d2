"""What all commands share: their group, their common options, and how results and mistakes are printed."""

import atexit
import errno
import functools
import gc
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, TextIO

import click

import nervpy
from nervpy.advice import on_command_line
from nervpy.errors import NervpyError
from nervpy.terminal import printable, showing_progress, warnings_as_lines

type Command = Callable[..., None]
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class Mistake(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """Click ends quietly at a closed pipe. Any other fault of the system, such as a full disk, gets a message."""
        try:
            with _tidying_when_terminated():
                return super().main(*arguments, **options)
        except OSError as error:
            _drop_unwritable(sys.stdout)
            # Files are written through `Outputs`, which names them, so a nameless full disk is standard output's.
            place = error.filename or ("standard output" if error.errno in NO_ROOM else None)
            with suppress(OSError):
                Mistake(printable(f"{place}: {error.strerror}" if place else error)).show()
            _drop_unwritable(sys.stderr)
            sys.exit(Mistake.exit_code)


def _drop_unwritable(stream: TextIO | None) -> None:
    """Text that could not be written, which Python would try again, and complain of, at exit."""
    if stream is None:
        return
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def _tidying_when_terminated() -> Iterator[None]:
    """SIGTERM unwinds the stack as Ctrl-C does, so that no partial file is left."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nervpy", prog_name="nervpy")
def main() -> None:
    """Train small recurrent speech models from a recipe.

    Start with: nervpy train digits
    """
    # Importing Numba makes so many lasting objects that looking for cycles among them takes a noticeable time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def command(function: Command) -> click.Command:
    """Adds the options that every command has, and turns a user's mistake into a short message and exit code 2."""

    @functools.wraps(function)
    def run(plugins: tuple[str, ...], allow_pipes: bool, **arguments: Any) -> None:
        try:
            pipes = nervpy.allow_pipes() if allow_pipes else nullcontext()
            with on_command_line(), pipes, showing_progress(True), warnings_as_lines():
                for plugin in plugins:
                    nervpy.load_plugin(plugin)
                function(**arguments)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        except NervpyError as error:
            raise Mistake(printable(error)) from None
        except MemoryError as error:
            where = "the GPU is out of memory" if type(error).__module__.startswith("cupy") else "out of memory"
            raise Mistake(f"{where}; use a smaller model, or lower gconf.batch_size or batch_frames") from None
        except Exception as error:
            from nervpy.core.registry import plugin_fault

            if fault := plugin_fault(error):
                raise Mistake(printable(fault)) from None
            raise

    click.option("--plugin", "plugins", metavar="FILE", multiple=True, help="A Python file with layers of your own.")(
        run
    )
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(run)
    click.option("--allow-pipes", is_flag=True, help="Run the commands in a corpus that you trust.")(run)
    return main.command(function.__name__.removesuffix("_"))(run)


def _overrides(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    from nervpy.recipe.document import Typed

    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"write NAME=VALUE, not {pair!r}")
    return {name.strip(): Typed(value.strip()) for name, value in (pair.split("=", 1) for pair in pairs)}


set_option = click.option(
    "--set",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_overrides,
    help="Set a variable, or a key such as gconf.seed.",
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace files that are in the way, but no input.")
device_option = click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)


def emit(result: Any, as_json: bool, as_text: Callable[[Any], str]) -> None:
    click.echo(json.dumps(result, default=lambda array: array.tolist()) if as_json else printable(as_text(result)))
