"""Showing a job's progress and summary: in a terminal, in a notebook, or in a log."""

import html
import shutil
import sys
from contextlib import suppress
from typing import Any, TypeAlias

Progress: TypeAlias = tuple[int, int | None, list[str]]
"""The rows done, all the rows if that is known, and the same in words."""


class Display:
    """Writes lines to standard error, and shows no bar."""

    is_watched = False

    def say(self, line: str) -> None:
        _write(f"{line}\n")

    def show(self, progress: Progress | None) -> None:
        """Draws the bar, or takes it away."""


class Terminal(Display):
    is_watched = True
    WIDTH = 20

    def say(self, line: str) -> None:
        self.show(None)
        super().say(line)

    def show(self, progress: Progress | None) -> None:
        text = ""
        if progress is not None:
            done, total, words = progress
            if total:
                text = f"{'━' * (self.WIDTH * done // total):─<{self.WIDTH}} {done / total:4.0%}  "
            text += "; ".join(words)
        # A line that wrapped could not be drawn over.
        text = text[: shutil.get_terminal_size().columns - 1]
        _write(f"\r\x1b[K{text}")


class Notebook(Display):
    is_watched = True

    def __init__(self) -> None:
        self._output: Any = None

    def show(self, progress: Progress | None) -> None:
        bundle = {"text/html": "", "text/plain": ""}
        if progress is not None:
            done, total, words = progress
            amount = f' value="{done}" max="{total}"' if total else ""
            text = "<br>".join(map(html.escape, words))
            bundle["text/html"] = f"<progress{amount}></progress> {text}"
            bundle["text/plain"] = "; ".join(words)
        if self._output is not None:
            self._output.update(bundle, raw=True)
        elif progress is not None:
            display = sys.modules["IPython.display"].display
            self._output = display(bundle, raw=True, display_id=True)


def _write(text: str) -> None:
    # A missing or closed standard error is no reason to abandon the job.
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


def choose_display() -> Display:
    """The display that suits where this program runs."""
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return Notebook()
    return Terminal() if sys.stderr is not None and sys.stderr.isatty() else Display()
