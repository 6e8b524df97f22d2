"""Options and commands in messages, spelt as the user would type them: on the command line, or in Python."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

_is_on_command_line = ContextVar("is_on_command_line", default=False)


@contextmanager
def on_command_line() -> Iterator[None]:
    token = _is_on_command_line.set(True)
    try:
        yield
    finally:
        _is_on_command_line.reset(token)


def either(command_line: str, python: str) -> str:
    return command_line if _is_on_command_line.get() else python


def flag(name: str) -> str:
    return either(f"--{name}", f"{name}=True")


def option(name: str, value: str | None = None) -> str:
    if value is None:
        return either(f"--{name}", f"{name}=")
    return either(f"--{name} {shlex.quote(value)}", f'{name}="{value}"')


def setting(key: str, value: str) -> str:
    """A change to a recipe, whose value is text."""
    return either(f"--set {key}={shlex.quote(value)}", f'set={{"{key}": "{value}"}}')


def command(name: str) -> str:
    return either(f"`nervpy {name}`", f"nervpy.{name}")


def plugin() -> str:
    return either("--plugin FILE", "nervpy.load_plugin(FILE)")


def installing(extra: str) -> str:
    """Its packages are named, since nervpy may have come from a wheel or a URL, with no folder to install again."""
    from importlib.metadata import distributions

    needs = [line for found in distributions(name="nervpy") for line in found.requires or ()]
    packages = dict.fromkeys(line.partition(";")[0].strip() for line in needs if f'extra == "{extra}"' in line)
    installer = "pip" if find_spec("pip") else "uv pip"  # uv's environments have no pip
    return f"for nervpy[{extra}], run {installer} install {shlex.join(packages or [f'.[{extra}]'])}"
