"""What an experiment compares, and at which budgets."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from pydantic import Field, PositiveInt, ValidationError

from curvelens.models.errors import NotFoundError, RecipeError
from curvelens.models.validation import Strict, describe
from curvelens.serving.datasets.spreadsheets import read_text

Value = bool | int | float | str
Settings = dict[str, Value | list[Value]]

_BUILT_IN = Path(__file__).with_name("designs")


class DataSet(Strict):
    """`folder` lies in the folder of public sets. It is the set's own name unless it is given."""

    folder: str | None = None
    recipe: str | None = None
    set: Settings = {}


class TeacherRun(Strict):
    recipe: str
    set: Settings = {}


class Budget(Strict):
    """The arms are compared anew for each data set and each combination of the values `across`."""

    about: str = ""
    recipe: str
    set: Settings = {}
    data: dict[str, DataSet]
    across: dict[str, list[Value]] = {}
    tune: dict[str, list[Value]] = {}
    seeds: int = Field(5, ge=2)
    tuning_seeds: PositiveInt = 1
    episodes: PositiveInt = 1000
    teacher: TeacherRun | None = None


class Design(Strict):
    """Arms are values of the one key `vary`, so they can differ in nothing else. The first is the control."""

    title: str
    vary: str
    arms: list[Value] = Field(min_length=2)
    figures: list[str] = Field(min_length=1)
    picture: str | None = Field(None, description="The condition whose embeddings are drawn.")
    published: dict[str, str] = Field({}, description="By condition where there are two arms, and else by arm.")
    published_note: str = ""
    small: Budget
    paper: Budget | None = None


@dataclass(frozen=True)
class Condition:
    name: str
    folder: str
    recipe: str
    settings: Settings


def conditions(budget: Budget) -> Iterator[Condition]:
    for (name, data), across in product(budget.data.items(), combinations(budget.across)):
        title = ", ".join([name, *map(str, across.values())])
        yield Condition(title, data.folder or name, data.recipe or budget.recipe, budget.set | data.set | across)


def combinations(values: Mapping[str, list[Value]]) -> list[Settings]:
    return [dict(zip(values, each, strict=True)) for each in product(*values.values())]


def as_overrides(settings: Settings) -> list[str]:
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]


def built_in_designs() -> list[str]:
    return sorted(file.stem for file in _BUILT_IN.glob("*.toml"))


def load_design(source: str) -> Design:
    path = _BUILT_IN / f"{source}.toml" if source in built_in_designs() else Path(source)
    if not path.is_file():
        raise NotFoundError(f"{source} is neither a file nor an experiment ({', '.join(built_in_designs())}).")
    try:
        return Design.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise RecipeError(f"The experiment {source} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise RecipeError(f"The experiment {source} has a fault. {describe(error.errors())}.") from error
