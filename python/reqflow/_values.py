"""Errors and headers. The native module makes these too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._native import Outcome, Request, Response


class Error(Exception):
    """Why a request failed.

    Attributes:
        kind: What sort of failure it is, such as "status", "timeout" or "connect".
        may_have_run: False only if the server cannot have acted, so sending it again is safe.
        postponed: Whether it was given up only because its host or key stayed in trouble.
        retry_after: For how many seconds the server asked to be left alone, if it did.
        response: The reply, if the failure came with one.
    """

    __module__ = "reqflow"

    def __init__(
        self,
        message: str,
        kind: str = "decode",
        may_have_run: bool = True,
        postponed: bool = False,
        retry_after: float | None = None,
        response: Response | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.may_have_run = may_have_run
        self.postponed = postponed
        self.retry_after = retry_after
        self.response = response

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a worker process raise it to its parent. The reply stays behind."""
        return Error, (str(self), self.kind, self.may_have_run, self.postponed, self.retry_after)


class BatchError(Error):
    """The failure that stopped `try_all`.

    Attributes:
        index: The failed request's position in the input.
        request: That request.
        outcomes: The outcome of every request that had been taken, in input order.
    """

    __module__ = "reqflow"

    def __init__(self, failed: Outcome[Any], outcomes: list[Outcome[Any]]) -> None:
        super().__init__(f"request {failed.index} failed: {failed.error}")
        vars(self).update(vars(failed.error))
        self.index: int = failed.index
        self.request: Request = failed.request
        self.outcomes = outcomes


class JobError(Exception):
    """A job could not read its rows, take its output over, or write. A failed row is no error."""

    __module__ = "reqflow"


class InUseError(RuntimeError):
    """A second reader was turned away."""


class Headers(Mapping[str, str]):
    """Headers, by names in any letter case. The values of a repeated one are joined by commas."""

    __module__ = "reqflow"

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in pairs:
            self._values.setdefault(name.lower(), []).append(value)

    def get_all(self, name: str) -> list[str]:
        """Each value of a header, as `Set-Cookie` needs."""
        return list(self._values.get(name.lower(), ()))

    def __getitem__(self, name: str) -> str:
        return ", ".join(self._values[name.lower()])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        """Shows no values, since they can be credentials."""
        return f"<Headers {', '.join(self)}>"
