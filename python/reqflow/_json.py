"""The values that JSON has no type for, and the JSON that Python cannot parse."""

import dataclasses
import datetime
import json
import os
import sys
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from ._native import split_object


def simplify(value: Any) -> Any:
    """A plainer value for the native module to write, or else its JSON as bytes."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if numpy and isinstance(value, numpy.datetime64):
        return None if numpy.isnat(value) else str(value)
    if numpy and isinstance(value, numpy.timedelta64):
        return value / numpy.timedelta64(1, "s")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        if value.dtype.kind == "f" and value.dtype.itemsize < 8:
            # Widened directly, 0.1 would be 0.10000000149011612.
            value = value.astype(str).astype(float)
        # As a list, an array of times would hold bare integers.
        plain = list(value) if value.ndim and value.dtype.kind in "mM" else value.tolist()
        return simplify(plain) if isinstance(plain, bytes) else plain
    match value:
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case Decimal():
            return str(value).encode() if value.is_finite() else float(value)
        case UUID():
            return str(value)
        case os.PathLike():
            return os.fsdecode(value)
        case Enum() if not isinstance(value.value, bytes):
            return value.value
        case Mapping():
            return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


TOO_MUCH = (RecursionError, ValueError)
"""What valid JSON raises if it is nested a thousand deep, or has an integer of 4,301 digits."""


def value_or_text(text: str) -> Any:
    """Parses valid JSON. What Python cannot hold stays text, so one reply cannot end a job."""
    try:
        return json.loads(text)
    except TOO_MUCH:
        return text


def record(line: str) -> dict[str, Any]:
    """Parses a record."""
    parsed = value_or_text(line)
    if isinstance(parsed, dict):
        return parsed
    return {name: value_or_text(text) for name, text in split_object(line)}


def column(cells: str) -> list[Any]:
    """Parses a column of a `Table`."""
    parsed = value_or_text(f"[{cells}]")
    if isinstance(parsed, list):
        return parsed
    return [value_or_text(cell) for cell in cells.split(",\n")]
