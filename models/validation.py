"""Strict typed records, and their faults in one line."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    """A record that refuses unknown keys, so that a typing mistake is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def describe(faults: Iterable[Mapping[str, Any]]) -> str:
    """Word pydantic's `errors()` as `key: what is wrong; key: ...`."""

    def one(fault: Mapping[str, Any]) -> str:
        key = ".".join(map(str, fault["loc"]))
        problem = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]
        return f"{key}: {problem}" if key else str(problem)

    return "; ".join(map(one, faults))
