"""The built-in layers. Every module here is found and imported, so adding a layer means adding a file."""

import importlib
import pkgutil
from typing import Any

from nervpy.core import Layer

_classes: dict[str, type[Layer]] = {}
for _found in pkgutil.walk_packages(__path__, f"{__name__}."):
    _members = vars(importlib.import_module(_found.name))
    _classes |= {name: c for name, c in _members.items() if isinstance(c, type) and issubclass(c, Layer)}

__all__ = sorted(_classes)


def __getattr__(name: str) -> Any:
    if name not in _classes:
        raise AttributeError(f"nervpy.layers has no {name!r}")
    return _classes[name]
