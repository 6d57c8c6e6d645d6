"""Presets with overrides, checked against their types."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec

from kg.errors import InputError, unknown

S = TypeVar("S", bound=msgspec.Struct)

Count = Annotated[int, msgspec.Meta(ge=1)]
Natural = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]


def from_preset(presets: Mapping[str, S], name: str, overrides: Mapping[str, Any]) -> S:
    """A preset with some fields changed. Values may be strings, as they are on the command line."""
    if name not in presets:
        raise unknown("preset", name, presets)
    fields = msgspec.to_builtins(presets[name])
    for key in overrides.keys() - fields.keys():
        raise unknown("setting", key, fields)
    try:
        return msgspec.convert(fields | dict(overrides), type(presets[name]), strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"bad setting: {error}") from error
