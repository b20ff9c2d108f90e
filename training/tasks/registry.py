"""The registry of tasks. To add a task, add its folder and one line to `TASKS`.

A task's folder has `task.py`, which defines `TASK` (an `engine.task.Task`), and its built-in recipes in `recipes/`.
It may have `evaluation.py`, which defines `EVALUATOR` (an `engine.evaluation.Evaluator`) and must not import torch.
"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from curvelens.training.engine.evaluation import Evaluator
    from curvelens.training.engine.task import Task

TASKS = {
    "classify": "curvelens.training.tasks.classify",
    "smear": "curvelens.training.tasks.malaria",
    "distil": "curvelens.training.tasks.distil",
    "reid": "curvelens.training.tasks.reid",
    "zeroshot": "curvelens.training.tasks.zeroshot",
    "fewshot": "curvelens.training.tasks.fewshot",
}
"""Maps a recipe's `task` to its package. Where two evaluators apply, that of the later line is used."""


def load_task(name: str) -> Task[Any]:
    return cast("Task[Any]", import_module(f"{TASKS[name]}.task").TASK)


def evaluators() -> list[Evaluator]:
    """Return the tasks' evaluators, in the order in which they are tried."""
    modules = (f"{package}.evaluation" for package in reversed(TASKS.values()))
    return [import_module(module).EVALUATOR for module in modules if find_spec(module)]


def built_in_recipes() -> dict[str, Path]:
    """Return the file of each built-in recipe, sorted by name."""
    folders = (Path(import_module(package).__path__[0], "recipes") for package in TASKS.values())
    return dict(sorted((file.stem, file) for folder in folders for file in folder.glob("*.toml")))
