"""Recipes: the typed settings of a training run, read from TOML and overridden from the command line."""

import re
import tomllib
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from curvelens.models.bundle.manifest import Card
from curvelens.models.errors import RecipeError
from curvelens.models.geometry.kernels import Mean
from curvelens.models.nets.classifier import Architecture
from curvelens.models.nets.few_shot import FewShotArchitecture
from curvelens.models.nets.learned_kernel import Geometry
from curvelens.models.nets.person import PersonArchitecture
from curvelens.models.validation import Strict, describe
from curvelens.serving.spreadsheets.reading import read_text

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
    backbone_rate: float = Field(1.0, ge=0, description="The backbone's learning rate, as a share of the rest's.")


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


class _Common(Strict):
    seed: NonNegativeInt = 0
    card: Card = Card()


class ClassifyRecipe(_Common):
    task: Literal["classify", "smear"] = "classify"
    data: Data = Data()
    model: Architecture = Architecture()
    schedule: Schedule = Schedule()
    augment: Augmentation = Augmentation()
    smear: Smear | None = None

    @model_validator(mode="after")
    def _sections_fit_the_task(self) -> "ClassifyRecipe":
        if (self.task == "smear") != (self.smear is not None):
            raise ValueError('a [smear] section and task = "smear" go together')
        return self


class PeopleData(Strict):
    val_share: Annotated[Share, Field(gt=0)] = 0.07


class PersonSchedule(Schedule):
    learning_rate: PositiveFloat = 2.1e-3
    backbone_rate: float = Field(1 / 3, ge=0)


class PersonAugmentation(Strict):
    zoom: Share = 0.12
    colour: Share = 0.3
    degrade: Share = 0.3
    erase: Share = 0.25


class PersonLoss(Strict):
    crops_per_person: int = Field(4, ge=2)
    smoothing: Share = 0.1
    margin: NonNegativeFloat = 0.0
    triplet: NonNegativeFloat = 1.0


class ReidRecipe(_Common):
    task: Literal["reid"]
    data: PeopleData = PeopleData()
    model: PersonArchitecture = PersonArchitecture()
    geometry: Geometry = Geometry()
    loss: PersonLoss = PersonLoss()
    schedule: PersonSchedule = PersonSchedule()
    augment: PersonAugmentation = PersonAugmentation()


class DescribedData(Strict):
    """`splits` is a folder of lists. `per_class` bounds the images that are used of each class."""

    splits: Path | None = None
    per_class: PositiveInt | None = None
    val_share: Annotated[Share, Field(gt=0)] = 0.2


class FewShotData(DescribedData):
    classes: Path = Path()
    other_subjects: tuple[Path, ...] = ()


class TappedArchitecture(FewShotArchitecture):
    taps: tuple[PositiveInt, ...] = (6, 9, 12)


class Episodes(Strict):
    ways: int = Field(20, ge=2)
    shots: PositiveInt = 5
    queries: PositiveInt = 10
    mean: Mean = "ball"
    per_epoch: PositiveInt = 100


class FewShotSchedule(Schedule):
    """A batch is of episodes."""

    epochs: PositiveInt = 5
    batch_size: int = Field(2, ge=1)
    learning_rate: PositiveFloat = 1e-3


class GentleGeometry(Geometry):
    curvature: float = Field(0.1, gt=0, le=10)


class FewShotRecipe(_Common):
    task: Literal["fewshot"]
    data: FewShotData = FewShotData()
    model: TappedArchitecture = TappedArchitecture()
    geometry: GentleGeometry = GentleGeometry()
    episodes: Episodes = Episodes()
    schedule: FewShotSchedule = FewShotSchedule()
    augment: Augmentation = Augmentation()


class AttributeNetwork(Strict):
    hidden_size: PositiveInt = 1200
    dropout: Share = 0.2
    pull: NonNegativeFloat = 2.0


class ZeroShotSchedule(Schedule):
    epochs: PositiveInt = 12
    batch_size: int = Field(256, ge=2)
    learning_rate: PositiveFloat = 2e-3


class ZeroShotRecipe(_Common):
    task: Literal["zeroshot"]
    data: DescribedData = DescribedData()
    model: FewShotArchitecture = FewShotArchitecture()
    geometry: GentleGeometry = GentleGeometry()
    network: AttributeNetwork = AttributeNetwork()
    schedule: ZeroShotSchedule = ZeroShotSchedule()

    @model_validator(mode="after")
    def _uses_the_last_layer_as_it_is(self) -> "ZeroShotRecipe":
        if self.model.taps or not self.model.frozen:
            raise ValueError("zero-shot training takes a frozen backbone with no taps")
        return self


Recipe = ClassifyRecipe | ReidRecipe | FewShotRecipe | ZeroShotRecipe

_TASKS: dict[str, type[Recipe]] = {
    "classify": ClassifyRecipe,
    "smear": ClassifyRecipe,
    "reid": ReidRecipe,
    "fewshot": FewShotRecipe,
    "zeroshot": ZeroShotRecipe,
}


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
        if (kind := _TASKS.get(str(settings.get("task", "classify")))) is None:
            raise RecipeError(f"The recipe {source} has a fault. task: it is not one of {', '.join(_TASKS)}.")
        return kind.model_validate(settings)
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
