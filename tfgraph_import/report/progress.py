"""A progress line that appears on a terminal once a job has proved slow."""

from __future__ import annotations

import sys
import threading
from typing import Self

from tfgraph_import.report.text import printable

PATIENCE_SECONDS = 1.0
_REFRESH_SECONDS = 0.1


class ProgressLine:
    """The job only sets fields. Another thread draws them, so that a long read does not freeze the line."""

    def __init__(self, stage: str) -> None:
        self.start(stage)
        self._finished = threading.Event()
        self._drawer = threading.Thread(target=self._draw, daemon=True)

    def start(self, stage: str, total_bytes: int | None = None) -> None:
        self._stage, self._total, self._done = printable(stage), total_bytes, 0

    def advance(self, size: int) -> None:
        self._done += size

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._drawer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        if self._drawer.is_alive():
            self._drawer.join()

    def _draw(self) -> None:
        if self._finished.wait(PATIENCE_SECONDS):
            return
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
        )
        with progress.Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
            task = bar.add_task(self._stage, total=None)
            while not self._finished.wait(_REFRESH_SECONDS):
                bar.update(task, description=self._stage, total=self._total, completed=self._done, refresh=True)
