"""A job while it runs: giving it rows, and taking what it has to show."""

import os
import sys
import time
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any, Self

from . import _native
from ._keywords import respell
from ._progress import choose_display

FEED_BYTES = 1 << 18
FEED_SECONDS = 0.02
"""How much of an iterator is read before the job's other events are handled."""


class Running:
    """One run of a job, on a file, a URL or an iterator. Messages call a file `name`."""

    def __init__(self, job: _native.Job, rows: str | Iterator[Any], name: str = "") -> None:
        self._display = choose_display()
        self._input = rows if isinstance(rows, str) else None
        self._name = name
        self._rows = None if isinstance(rows, str) else rows
        self._has_rows = False
        self._failure: BaseException | None = None
        self._has_ended = False
        self._process = os.getpid()
        self._run = job.start(self._input, self._display.is_watched)
        self.unread: deque[bytes] = deque()
        """The lines of records that have come, unless they go to a file."""

    def finish(self) -> None:
        """Runs the job to its end."""
        with self:
            deque(self._handle_events(), 0)

    def lines(self) -> Iterator[bytes]:
        """Runs the job as its records are read. A line is `unread` until the next is asked for."""
        for _ in self._handle_events():
            while self.unread:
                yield self.unread[0]
                del self.unread[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        """After an exception, stops the job and waits for it. Otherwise raises why it failed."""
        if os.getpid() != self._process:
            return  # A child of `fork` is exiting, and the job is its parent's.
        if error is not None:
            self._run.stop()
            self._run.end_rows(True)
            self._rows = None
            if not sys.is_finalizing():
                deque(self._handle_events(), 0)
        elif self._failure is not None:
            raise self._failure

    def _handle_events(self) -> Iterator[None]:
        """Handles the job's events until it ends, and yields whenever there are new records."""
        self._feed()
        while not self._has_ended:
            event, value = self._run.next(self.unread)
            self._has_ended = event == "end"
            for message in self._run.take_warnings():
                self._warn(message)
            match event:
                case "records":
                    yield
                case "hungry":
                    self._feed()
                case "progress" if value is None:
                    self._display.show(None)
                case "progress":
                    done, total, words = value
                    self._display.show((done, total, list(map(self._respell, words))))
                case "line":
                    self._display.say(self._respell(value))
                case "end" if value is not None and self._failure is None:
                    self._failure = type(value)(self._respell(str(value)))

    def _feed(self) -> None:
        if self._rows is None:
            return
        self._run.ask()
        size, until = 0, time.monotonic() + FEED_SECONDS
        try:
            for row in self._rows:
                size += self._run.add_row(row)
                self._has_rows = True
                if size >= FEED_BYTES or time.monotonic() >= until:
                    return
        except Exception as error:
            self._failure = error
        # The rows before a failure are done. With none, the output must be left as it is.
        self._run.end_rows(self._failure is not None and not self._has_rows)
        self._rows = None

    def _warn(self, message: str) -> None:
        self._display.show(None)
        warnings.warn(self._respell(message), RuntimeWarning, stacklevel=_caller_level())

    def _respell(self, message: str) -> str:
        if self._input and self._name:
            message = message.replace(self._input, self._name)
        return respell(message)


def _caller_level() -> int:
    """The `stacklevel` at which the caller's warning is about the first frame outside reqflow."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    return level
