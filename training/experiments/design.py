"""The design of an experiment, read from TOML: its arms, data sets and budgets."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from pydantic import Field, PositiveInt

from curvelens.models.errors import NotFoundError
from curvelens.models.validation import Strict
from curvelens.serving.datasets.spreadsheets import read_text
from curvelens.training.engine.recipe import as_recipe_errors

Value = bool | int | float | str
Settings = dict[str, Value | list[Value]]

_BUILT_IN = Path(__file__).with_name("designs")


class DataSet(Strict):
    """One data set of an experiment. `folder` is within the folder of public sets, and defaults to the set's name."""

    folder: str | None = None
    recipe: str | None = None
    set: Settings = {}


class TeacherRun(Strict):
    recipe: str
    set: Settings = {}


class Budget(Strict):
    """An experiment at one scale. The arms are compared on each data set and each combination of `across`."""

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
    """An experiment, whose arms are values of the one recipe key `vary`. The first arm is the control."""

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


def built_in_designs() -> list[str]:
    return sorted(file.stem for file in _BUILT_IN.glob("*.toml"))


def load_design(source: str) -> Design:
    path = _BUILT_IN / f"{source}.toml" if source in built_in_designs() else Path(source)
    if not path.is_file():
        raise NotFoundError(f"{source} is neither a file nor an experiment ({', '.join(built_in_designs())}).")
    with as_recipe_errors(f"The experiment {source}"):
        return Design.model_validate(tomllib.loads(read_text(path)))
