"""Jobs: rows in, and one record for each out, surviving any crash."""

from __future__ import annotations

import codecs
import csv
import os
import tempfile
import warnings
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar, overload

from . import _json, _native
from ._frames import CHUNK, RECORD_COLUMNS, Frame, as_frame
from ._keywords import respell, to_arguments
from ._running import Running


class DataFrame(Protocol):
    """A frame of pandas or Polars."""

    @property
    def columns(self) -> Any: ...
    @property
    def dtypes(self) -> Any: ...


F = TypeVar("F", bound=DataFrame)
Rows: TypeAlias = str | os.PathLike[str] | Iterable[Any]


@overload
def run(rows: F, /, **options: Any) -> F: ...
@overload
def run(rows: Rows, /, **options: Any) -> Generator[Any, None, None]: ...
def run(rows: Any, /, **options: Any) -> Any:
    """Sends a request for each row, as the `reqflow` command does.

        answers = reqflow.run(frame, url=api, json={"prompt": "{{prompt}}"},
                              extract={"answer": "/text"}, output="answers.jsonl", resume=True)

    Args:
        rows: A file, a URL, an iterable of dicts or URLs, or a frame of pandas or Polars.
        options: The command's options, with `_` for `-`. `reqflow --help` lists them.

    Returns:
        For a frame, a frame with the records' columns added. Otherwise the records, lazily: with
        an `output` the job is done by then, and without one it runs as they are read.

    Raises:
        TypeError, ValueError: An option is wrong, or would fail every row.
        JobError: The rows cannot be read, or the output cannot be taken over or written.
    """
    frame = as_frame(rows)
    if isinstance(rows, Mapping | bytes) or not isinstance(rows, Iterable | os.PathLike):
        raise TypeError(f"expected a file, a frame or many rows, not {type(rows).__name__}")
    arguments = to_arguments(options)
    job = _job(arguments, frame)
    output = job.output
    format_ = job.format or "jsonl"
    job = _job([*arguments, f"--format={format_}"], frame)

    if frame is not None:
        if format_ != "jsonl":
            raise ValueError(
                f"a frame's output must be jsonl, since {format_} loses the types; "
                "name a .jsonl file, and export the frame that comes back"
            )
        own = ["method"] if options.get("dry_run") else RECORD_COLUMNS
        return _run_frame(job, frame, _native.Table(["line", *own], job.extracted))
    if output is None:
        records = _run_lazily(job, rows, format_)
        next(records)
        return records
    with _opened(rows) as (source, name):
        Running(job, source, name).finish()
    return _parse(_read(output.absolute()), format_)


def _job(arguments: list[str], frame: Frame | None) -> _native.Job:
    try:
        return _native.Job(arguments, is_table=frame is not None)
    except ValueError as error:
        raise ValueError(respell(str(error))) from None


def _run_frame(job: _native.Job, frame: Frame, table: _native.Table) -> Any:
    ids = None
    with _spooled(frame.json_lines()) as path:
        if job.output and (identifying := job.identifying()):
            with Running(identifying, path, "the frame") as running:
                ids = [row.get("id") for row in _parse(running.lines(), "jsonl")]
        running = Running(job, path, "the frame")
        try:
            running.finish()
        except BaseException as error:
            if job.output is None:
                vars(error)["records"] = frame.with_records(table, running.unread, ids)
            raise
    return frame.with_records(table, _read(job.output) if job.output else running.unread, ids)


def _run_lazily(job: _native.Job, rows: Rows, format_: str) -> Generator[Any, None, None]:
    """Yields `None` first, so that from then on it can tell if it is dropped unread."""
    try:
        yield None
    except GeneratorExit:
        message = "nothing was sent: without an output, a job runs as its records are read"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        raise
    with _opened(rows) as (source, name):
        running = Running(job, source, name)
        try:
            with running:
                yield from _parse(running.lines(), format_)
        except BaseException as error:
            if format_ == "jsonl":
                vars(error)["records"] = list(_parse(running.unread, format_))
            raise


@contextmanager
def _opened(rows: Rows) -> Iterator[tuple[str | Iterator[Any], str]]:
    """What a job reads for `rows`, and what messages call that if not by its own name."""
    if isinstance(rows, str) and "://" in rows:
        yield rows, ""
    elif isinstance(rows, str | os.PathLike):
        yield os.path.abspath(rows), ""
    elif isinstance(rows, Collection):
        each = iter(rows)
        chunks = iter(lambda: _native.json_lines(islice(each, CHUNK)), b"")
        with _spooled(chunks) as path:
            yield path, "the input"
    else:
        yield iter(rows), ""


@contextmanager
def _spooled(chunks: Iterable[bytes]) -> Iterator[str]:
    """A temporary file of rows, so that a bad one shows before any is sent."""
    owner = os.getpid()
    descriptor, path = tempfile.mkstemp(prefix="reqflow-", suffix=".jsonl")
    try:
        with open(descriptor, "wb") as file:
            file.writelines(chunks)
        yield path
    finally:
        # A child of `fork` gets here too, as it exits.
        if os.getpid() == owner:
            os.unlink(path)


def _read(output: Path) -> Iterator[bytes]:
    """The lines of an output. A pipe or a device has none to give back."""
    if output.is_file():
        with output.open("rb") as file:
            yield from file


def _parse(raw: Iterable[bytes], format_: str) -> Generator[Any, None, None]:
    lines = codecs.iterdecode(raw, "utf-8-sig")
    if format_ == "jsonl":
        yield from map(_json.record, lines)
    elif format_ == "csv":
        # A body is one cell, and the limit is the whole process's.
        csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
        yield from csv.DictReader(lines)
    else:
        yield from (line.rstrip("\n") for line in lines)
