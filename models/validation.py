"""Strict pydantic models, and one-line messages for their validation errors."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from curvelens.models.errors import InputError


class Strict(BaseModel):
    """A record that refuses unknown keys, so that a typing mistake is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def checked[Record: BaseModel](kind: type[Record], options: Mapping[str, Any]) -> Record:
    """Validate a user's options as a `kind`, and raise `InputError` if they are invalid."""
    try:
        return kind(**options)
    except ValidationError as error:
        raise InputError(f"An option is wrong. {describe(error.errors())}.") from error


def given_options[Record: BaseModel](kind: type[Record], **options: Any) -> Record:
    """Validate options as `checked` does, leaving out those that are `None`."""
    return checked(kind, {name: value for name, value in options.items() if value is not None})


def describe(faults: Iterable[Mapping[str, Any]]) -> str:
    """Format pydantic's `errors()` as `key: what is wrong; key: ...`."""

    def one(fault: Mapping[str, Any]) -> str:
        key = ".".join(map(str, fault["loc"]))
        problem = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]
        return f"{key}: {problem}" if key else str(problem)

    return "; ".join(map(one, faults))
