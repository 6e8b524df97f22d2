"""What a model is for. Every module here is found and imported, so adding a task means adding a file."""

import importlib
import pkgutil

from nervpy.advice import plugin
from nervpy.errors import NervpyError, unknown
from nervpy.tasks.base import REGISTERED, Draft, SymbolTask, Task, TaskModel, register_task

__all__ = ["Draft", "SymbolTask", "Task", "register_task", "task_class", "task_of"]

for _found in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_found.name}")

# A recipe that names no task has the first of these that its model suits.
USUAL = ("denoise", "magnitudes", "vad", "hybrid", "classify", "transcribe", "language", "frames")


def task_class(name: str) -> type[Task]:
    if name not in REGISTERED:
        raise NervpyError(f"{unknown('task', name, REGISTERED)} (a task of your own needs {plugin()})")
    return REGISTERED[name]


def task_of(model: TaskModel, name: str | None) -> Task:
    if not name and model.recipe.data.keywords:
        name = "wake"
    if not name:
        name = next(each for each in USUAL if REGISTERED[each].is_implied(model))
    if needed := task_class(name).needs(model):
        raise NervpyError(f"the task {name} needs {needed}")
    return task_class(name)(model)
