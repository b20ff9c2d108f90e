"""The records that the job routes answer with."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from curvelens.serving.results import Failure, Notice

State = Literal["receiving", "queued", "running", "cancelling", "done", "failed", "cancelled"]


class ItemFailure(Failure):
    """An input that a job could not use. `position` is its place among the job's images, from 0."""

    position: int


class JobEntry(BaseModel):
    """A job's state and progress: while `doing` something, it has taken `done` of `total` steps."""

    id: str
    kind: str
    state: State
    gallery: str | None = Field(description="The name of the gallery that it works on, or has made.")
    slide: str | None = Field(description="The id of the slide that it works on, or has made.")
    doing: str
    done: int
    total: int
    counts: dict[str, int] = Field(description="What it has achieved so far, such as `added` and `failed`.")
    error: Notice | None = Field(description="Why it failed as a whole.")
    created_at: datetime
    ended_at: datetime | None


class Job(JobEntry):
    """A job, with an error for each input that it could not use."""

    failures: list[ItemFailure]


class JobList(BaseModel):
    """A page of jobs, newest first."""

    total: int
    jobs: list[JobEntry]
