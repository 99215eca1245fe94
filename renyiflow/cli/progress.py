"""Progress on standard error, once a run has gone on long enough to wonder about."""

import sys
import time
from typing import TYPE_CHECKING, Self

from renyiflow.cli.messages import say

if TYPE_CHECKING:
    from rich.progress import Progress

_BAR_AFTER = 0.7  # seconds
_LINE_EVERY = 10.0  # seconds, when standard error is a log


class ProgressReport:
    """A bar on a terminal, and otherwise a line now and then."""

    def __init__(self, total: int | None, may_draw: bool, unit: str = "samples") -> None:
        self._total, self._unit = total, unit
        self._draws = may_draw and sys.stderr.isatty()
        self._due = time.monotonic() + (_BAR_AFTER if self._draws else _LINE_EVERY)
        self._bar: Progress | None = None

    def show(self, done: int) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done)
        elif time.monotonic() >= self._due and done and done != self._total:
            if self._draws:
                self._start_bar(done)
            else:
                say(
                    f"{done:,} {self._unit}"
                    + (f" ({done / self._total:.0%})" if self._total else "")
                )
                self._due = time.monotonic() + _LINE_EVERY

    def _start_bar(self, done: int) -> None:
        from rich.console import Console
        from rich.progress import Progress

        self._bar = Progress(
            *Progress.get_default_columns(),
            "{task.completed:,.0f} " + self._unit,
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._bar.add_task("", total=self._total, completed=done)
        self._bar.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
