"""These are the request and response types of the routes for labs."""

from typing import Literal

from pydantic import BaseModel, Field

from curvelens.models.validation import Strict


class LabSlides(Strict):
    slides: list[str] = Field(
        min_length=1, max_length=200, description="The ids of reviewed slides, and of slides known to be negative."
    )
    replace: bool = Field(False, description="Overwrite the lab even if a slide is `positive` with no cell confirmed.")


class Performance(BaseModel):
    """How flags compare with people's decisions."""

    sensitivity: float = Field(description="The share of confirmed parasites that are flagged.")
    false_alarms: float = Field(description="The share of healthy cells that are flagged.")


class Validation(BaseModel):
    """What a lab's reviews show, with each cell scored by a fit that did not learn from its slide."""

    decisions: int
    confirmed: int
    model: Performance
    fit: Performance | None = Field(
        None, description="Null if the model gives no embeddings, or too few cells are decided."
    )
    fit_used: bool = Field(False, description="The fit is used only if it is no worse than the model.")
    left_out: Literal["slides", "fields"] = Field(description="Fields, if all parasites are on one slide.")


class Lab(BaseModel):
    name: str
    model_hash: str
    slides: int
    cells: int
    flagged: int = Field(description="The false alarms among `cells`, which are the healthy ones.")
    false_alarm_rate: float = Field(description="The rate that verdicts allow for.")
    sensitivity: float | None = Field(None, description="For the limit of detection. With null, the model's is used.")
    validation: Validation | None = Field(None, description="Null until a person has confirmed a parasite.")


class LabList(BaseModel):
    labs: list[Lab]
