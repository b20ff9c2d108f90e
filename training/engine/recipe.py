"""Recipes: the typed settings of a training run, read from TOML and overridden from the command line."""

import json
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from curvelens.models.errors import RecipeError
from curvelens.models.validation import describe
from curvelens.serving.datasets.spreadsheets import read_text
from curvelens.training.engine.settings import Recipe
from curvelens.training.tasks.registry import TASKS, built_in_recipes, load_task


def load_recipe(source: str, overrides: Iterable[str] = ()) -> Recipe:
    """Read a built-in recipe or a TOML file, and apply overrides such as `model.head=arcface`."""
    if not (path := built_in_recipes().get(source, Path(source))).is_file():
        raise RecipeError(f"{source} is neither a file nor a built-in recipe ({', '.join(built_in_recipes())}).")
    with as_recipe_errors(f"The recipe {source}"):
        settings = tomllib.loads(read_text(path))
        for override in overrides:
            _apply(override, settings)
        if (task := str(settings.get("task", "classify"))) not in TASKS:
            raise RecipeError(f"The recipe {source} has a fault. task: it is not one of {', '.join(TASKS)}.")
        kind: type[Recipe] = load_task(task).recipe_type
        return kind.model_validate(settings)


def with_defaults[R: Recipe](recipe: R, defaults: Mapping[str, Any]) -> R:
    """Return the recipe with `defaults` for the keys that neither its file nor an override has set."""
    given = recipe.model_dump(exclude_unset=True)
    sections = {key: value | given.get(key, {}) for key, value in defaults.items() if isinstance(value, dict)}
    with as_recipe_errors("The recipe"):
        return type(recipe).model_validate({**defaults, **given, **sections})


def as_overrides(settings: Mapping[str, object]) -> list[str]:
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items() if value is not None]


@contextmanager
def as_recipe_errors(subject: str) -> Iterator[None]:
    """Turn TOML and validation errors into a `RecipeError` whose message starts with `subject`."""
    try:
        yield
    except tomllib.TOMLDecodeError as error:
        raise RecipeError(f"{subject} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise RecipeError(f"{subject} has a fault. {describe(error.errors())}.") from error


def _apply(override: str, settings: dict[str, Any]) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise RecipeError(f"{override!r} is not of the form key=value.")
    *sections, name = key.strip().split(".")
    for section in sections:
        settings = settings.setdefault(section, {})
        if not isinstance(settings, dict):
            raise RecipeError(f"{key}: {section} is a value, not a section.")
    try:
        settings[name] = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        settings[name] = text.strip()  # A shell would strip the quotes that TOML wants around a string.
