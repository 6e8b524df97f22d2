"""Layer types by name: the built-in ones, those of installed packages, and those of plug-in files."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from nervpy.advice import plugin
from nervpy.core.layer import Layer
from nervpy.errors import NervpyError, unknown
from nervpy.files import PathLike

ENTRY_POINT_GROUP, PLUGIN_PREFIX = "nervpy.layers", "nervpy_plugin_"


_types: dict[str, type[Layer]] = {}


def register_layer[LayerClass: type[Layer]](name: str) -> Callable[[LayerClass], LayerClass]:
    """Decorates a layer class, so that recipes can call it by `name`."""
    if not isinstance(name, str) or not name.isidentifier():
        raise NervpyError(f'register_layer takes a name, as in @register_layer("my_layer"), not {name!r}')

    def register(layer_class: LayerClass) -> LayerClass:
        importlib.import_module("nervpy.layers")  # so that a clash with a built-in name is the newcomer's error
        taken = _types.get(name, layer_class)
        if taken.__qualname__ != layer_class.__qualname__ or _is_built_in(taken) != _is_built_in(layer_class):
            raise NervpyError(f"the layer type {name!r} is already {taken.__module__}.{taken.__qualname__}")
        layer_class.type_name, _types[name] = name, layer_class
        return layer_class

    return register


def layer_type(name: str, other_names: Iterable[str] = ()) -> type[Layer]:
    importlib.import_module("nervpy.layers")
    if name not in _types and name not in layer_types():
        raise NervpyError(
            f"{unknown('layer type', name, [*_types, *other_names])} (a layer of your own needs {plugin()})"
        )
    return _types[name]


def layer_types() -> dict[str, type[Layer]]:
    importlib.import_module("nervpy.layers")
    _load_entry_points()
    return dict(sorted(_types.items()))


def load_plugin(path: PathLike) -> None:
    """Run a Python file for the layers that it registers."""
    file = Path(path).resolve()
    spec = importlib.util.spec_from_file_location(PLUGIN_PREFIX + file.stem, file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise NervpyError(f"{path}: no such Python file")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise plugin_fault(error) or NervpyError(f"{path}: {type(error).__name__}: {error}") from error


def plugin_fault(error: Exception) -> NervpyError | None:
    """The error with its file and line, if it passed through a plug-in."""
    files = {module.__file__ for name, module in sys.modules.items() if name.startswith(PLUGIN_PREFIX)}
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in files:
            return NervpyError(
                f"{frame.filename}, line {frame.lineno}: {type(error).__name__}: {error}\n    {frame.line}"
            )
    return None


def _is_built_in(layer_class: type[Layer]) -> bool:
    return layer_class.__module__.startswith("nervpy.")


@cache
def _load_entry_points() -> None:
    from importlib.metadata import entry_points  # slow to import, and built-in names never need it

    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        entry_point.load()
