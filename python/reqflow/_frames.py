"""Frames of pandas and Polars: their rows out, and their records' columns in.

Neither library is imported here: a program that has a frame has done that.
"""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import filterfalse, islice
from typing import Any

from . import _json, _native

CHUNK = 10_000
"""How many rows are Python objects at once."""

RECORD_COLUMNS = {
    "ok": bool,
    "status": int,
    "attempts": int,
    "ms": float,
    "error": str,
    "message": str,
    "may_have_run": bool,
}
"""The columns that a frame always gets, and their types. Others come only if a record has them."""


class Frame(ABC):
    def __init__(self, frame: Any, library: Any) -> None:
        self.frame = frame
        self.library = library

    def json_lines(self) -> Iterator[bytes]:
        """A line of JSON for each row, many at a time."""
        names = list(self.frame.columns)
        if len(set(map(str, names))) < len(names):
            raise ValueError("two of the frame's columns have the same name")
        for start in range(0, len(self.frame), CHUNK):
            rows = self.rows(start, start + CHUNK)
            try:
                yield _native.json_lines(rows, names)
            except (TypeError, ValueError) as error:
                advice = "if no template uses that column, leave it out with the frame's `drop`"
                raise type(error)(f"{error}; {advice}") from None

    def with_records(
        self, table: _native.Table, records: Iterable[bytes], ids: list[Any] | None
    ) -> Any:
        """The frame, with lines of `records` as more columns, which `table` makes.

        `ids` has each row's id, if the records may have stale lines.
        """
        each = iter(records)
        while chunk := b"".join(islice(each, CHUNK)):
            table.add(chunk)
        own, extracted = map(dict, table.finish())
        lines = _json.column(own.pop("line"))[:-1]
        if ids is None:
            rows, picks = _match_lines(len(self.frame), lines)
        else:
            rows, picks = _match_ids(ids, lines, _json.column(own.get("id", "")))
        taken, columns = set(self.frame.columns), {}
        if "url" in taken:
            own.pop("url", None)
        for name, cells in [*extracted.items(), *own.items()]:
            usual = RECORD_COLUMNS.get(name, str)
            while name in taken:
                name = f"result_{name}"
            taken.add(name)
            columns[name] = self.column(cells, usual)
        return self.join(rows, columns, picks)

    @abstractmethod
    def rows(self, start: int, end: int) -> Iterator[tuple[Any, ...]]: ...

    @abstractmethod
    def column(self, cells: str, usual: type) -> Any:
        """A series of a `Table`'s cells, of the `usual` type if all are missing."""

    @abstractmethod
    def join(self, rows: list[int] | None, columns: dict[str, Any], picks: list[int]) -> Any:
        """These `rows` of the frame, or all, each beside its pick from the rows of `columns`."""


class Pandas(Frame):
    def rows(self, start: int, end: int) -> Iterator[tuple[Any, ...]]:
        # Column by column, since a row of mixed numbers would turn its integers into floats.
        columns = (self._values(column) for _, column in self.frame.iloc[start:end].items())
        return zip(*columns, strict=True)

    def _values(self, column: Any) -> Any:
        if column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) < 8:
            narrow = column.to_numpy(f"f{column.dtype.itemsize}", na_value=float("nan"))
            return _json.simplify(narrow)
        return column.tolist()

    def column(self, cells: str, usual: type) -> Any:
        values = _json.column(cells)
        dtypes = {bool: "boolean", int: "Int64", float: "Float64", str: "string", None: object}
        return self.library.Series(values, dtype=dtypes[_common_type(values, usual)])

    def join(self, rows: list[int] | None, columns: dict[str, Any], picks: list[int]) -> Any:
        frame = self.frame if rows is None else self.frame.take(rows)
        added = self.library.DataFrame(columns).take(picks).set_axis(frame.index)
        return self.library.concat([frame, added], axis=1)


class Polars(Frame):
    def rows(self, start: int, end: int) -> Iterator[tuple[Any, ...]]:
        return zip(*map(self._values, self.frame[start:end]), strict=True)

    def _values(self, column: Any) -> Any:
        """A `Float32` goes by way of its text, as widening it would add digits."""
        polars = self.library
        if column.dtype == polars.Float32:
            column = column.cast(str).cast(float)
        elif getattr(column.dtype, "inner", None) == polars.Float32:
            column = column.cast(polars.List(polars.String)).cast(polars.List(polars.Float64))
        return column.to_list()

    def column(self, cells: str, usual: type) -> Any:
        """A column has one type, so what has no plain one stays JSON."""
        if not re.search(r"^[\[{]", cells, re.MULTILINE):
            values = _json.column(cells)
            if kind := _common_type(values, usual):
                return self.library.Series(values, dtype=kind, strict=False)
        return self.library.Series(cells.split(",\n")).replace("null", None)

    def join(self, rows: list[int] | None, columns: dict[str, Any], picks: list[int]) -> Any:
        frame = self.frame if rows is None else self.frame[rows]
        return frame.hstack(self.library.DataFrame(columns)[picks])


def as_frame(rows: object) -> Frame | None:
    """`rows`, if it is a frame."""
    for name, kind in (("pandas", Pandas), ("polars", Polars)):
        if (library := sys.modules.get(name)) and isinstance(rows, library.DataFrame):
            return kind(rows, library)
    return None


_SURROGATE = re.compile(r"[\ud800-\udfff]")


def _common_type(values: list[Any], usual: type) -> Any:
    """The plain type that holds all of `values` exactly, if there is one."""
    kinds = set(map(type, values)) - {type(None)} or {usual}
    if int in kinds:
        largest = max((abs(value) for value in values if type(value) is int), default=0)
        if largest >= (2**53 if float in kinds else 2**63):
            return None
    # JSON can hold half a surrogate pair, and a column of text cannot.
    if kinds == {str} and any(
        map(_SURROGATE.search, filterfalse(str.isascii, filter(None, values)))
    ):
        return None
    for kind in (str, bool, int):
        if kinds <= {kind}:
            return kind
    return float if kinds <= {int, float} else None


def _match_lines(count: int, lines: list[int]) -> tuple[list[int] | None, list[int]]:
    """Each row, once for each of its records, and those records. `None` is each row just once.

    A row with no record gets the one past the last, whose cells are all missing.
    """
    picks = [len(lines)] * count
    for record, line in enumerate(lines):
        picks[line - 1] = record
    if count - picks.count(len(lines)) == len(lines):
        return None, picks
    return _match_ids([None] * count, lines, [])


def _match_ids(
    ids: list[Any], lines: list[int], known_as: list[Any]
) -> tuple[list[int], list[int]]:
    """The same by id, for rows that have one. Of the records with its id, a row prefers its own."""
    groups: dict[Any, dict[int, list[int]]] = {}
    for record, (line, id_) in enumerate(zip(lines, known_as or [None] * len(lines), strict=False)):
        groups.setdefault(id_, {}).setdefault(line, []).append(record)
    rows, picks = [], []
    for row, id_ in enumerate(ids):
        by_line = groups.get(id_, {})
        moved = None if id_ is None else next(iter(by_line.values()), None)
        for record in by_line.get(row + 1) or moved or [len(lines)]:
            rows.append(row)
            picks.append(record)
    return rows, picks
