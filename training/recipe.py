"""Recipes: the typed settings of a training run, read from TOML and overridden from the command line."""

import re
import tomllib
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError, model_validator

from curvelens.models.bundle.manifest import Card
from curvelens.models.errors import RecipeError
from curvelens.models.nets.classifier import Architecture
from curvelens.models.validation import Strict, describe
from curvelens.training.data.text import read_text

Share = Annotated[float, Field(ge=0, lt=1)]

_BUILT_IN = resources.files("curvelens.training") / "recipes"


class Data(Strict):
    """A folder per class. `group_pattern` finds the group, such as the patient, in each file's name."""

    classes: Path = Path()
    group_pattern: re.Pattern[str] | None = None
    splits: Path | None = None
    val_share: Annotated[Share, Field(gt=0)] = 0.15
    test_share: Share = 0.0


class Schedule(Strict):
    epochs: PositiveInt = 30
    batch_size: int = Field(64, ge=2)
    learning_rate: PositiveFloat = 3e-3
    weight_decay: Share = 0.05
    warmup_share: Share = 0.05


class Augmentation(Strict):
    rotate: bool = False
    mirror: bool = True
    zoom: Share = 0.1
    colour: Share = 0.1


class Smear(Strict):
    """The rest of the data for a model that reads whole fields, and the schedule of its cell finder."""

    fields: Path = Path("fields")
    other: Path = Path("other")
    leave_out: tuple[str, ...] = ()
    diameter_scale: dict[str, PositiveFloat] = {}
    partly_marked: tuple[str, ...] = ()
    finder: Schedule = Schedule()


class Recipe(Strict):
    task: Literal["classify", "smear"] = "classify"
    seed: NonNegativeInt = 0
    data: Data = Data()
    model: Architecture = Architecture()
    schedule: Schedule = Schedule()
    augment: Augmentation = Augmentation()
    smear: Smear | None = None
    card: Card = Card()

    @model_validator(mode="after")
    def _sections_fit_the_task(self) -> "Recipe":
        if (self.task == "smear") != (self.smear is not None):
            raise ValueError('a [smear] section and task = "smear" go together')
        return self


def built_in_recipes() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _BUILT_IN.iterdir())


def load_recipe(source: str, overrides: Iterable[str] = ()) -> Recipe:
    """Read a built-in recipe or a TOML file, and apply overrides such as `model.head=arcface`."""
    if source in built_in_recipes():
        text = (_BUILT_IN / f"{source}.toml").read_text(encoding="utf-8")
    elif Path(source).is_file():
        text = read_text(Path(source))
    else:
        raise RecipeError(f"{source} is neither a file nor a built-in recipe ({', '.join(built_in_recipes())}).")
    try:
        settings = tomllib.loads(text)
        for override in overrides:
            _apply(override, settings)
        return Recipe.model_validate(settings)
    except tomllib.TOMLDecodeError as error:
        raise RecipeError(f"The recipe {source} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise RecipeError(f"The recipe {source} has a fault. {describe(error.errors())}.") from error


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
