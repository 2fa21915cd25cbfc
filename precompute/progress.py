"""Progress and time left: bars on a terminal, lines in a log, and a heartbeat for the dashboard."""

from __future__ import annotations

import contextlib
import threading
import time
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from cognates.precompute.jobs.job import Job
from cognates.precompute.store.manifest import HEARTBEAT, Heartbeat, write_json
from cognates.precompute.wording import duration

PRIOR_SECONDS = 30  # how much work it takes to halve the trust in the jobs' own estimates


class Meter:
    def __init__(self, root: Path, jobs: list[Job]) -> None:
        self._root, self._count = root, len(jobs)
        self._total = sum(job.seconds for job in jobs) or 1.0
        self._number, self._before, self._size, self._share, self._label = 0, 0.0, 0.0, 0.0, ""
        self._started = self._job_started = time.monotonic()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bars = Progress(
            BarColumn(24),
            TaskProgressColumn(),
            TextColumn("{task.fields[left]:>14}  {task.description}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._whole, self._part = (self._bars.add_task("", total=1, left="") for _ in range(2))
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._bars.start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        if self._console.is_terminal:
            self._bars.stop()

    def begin(self, job: Job) -> None:
        self._before, self._size, self._share = self._before + self._size, job.seconds, 0.0
        self._number, self._label, self._job_started = self._number + 1, job.label, time.monotonic()

    def advance(self, share: float) -> None:
        self._share = share

    def end(self, outcome: str) -> None:
        self._share = 1.0
        line = f"[{self._number}/{self._count}] {self._label}: {outcome}"
        self._console.print(
            line if self._console.is_terminal else f"{line} ({duration(self._left)} left)", soft_wrap=True
        )

    @property
    def _done(self) -> float:
        return self._before + self._size * self._share

    @property
    def _left(self) -> float:
        pace = (time.monotonic() - self._started + PRIOR_SECONDS) / (self._done + PRIOR_SECONDS)
        return max(0.0, self._total - self._done) * pace

    def _beat(self) -> None:
        while True:
            share, part, left = min(1.0, self._done / self._total), self._share, self._left
            job_left = f"{duration((time.monotonic() - self._job_started) * (1 - part) / part)} left" if part else ""
            self._bars.update(
                self._whole,
                completed=share,
                description=f"Job {self._number} of {self._count}",
                left=f"{duration(left)} left",
            )
            self._bars.update(self._part, completed=part, description=self._label, left=job_left)
            with contextlib.suppress(OSError):  # a full disk is for the job to report
                write_json(
                    self._root / HEARTBEAT,
                    Heartbeat(label=self._label, share=share, seconds_left=left, time=time.time()),
                )
            if self._stop.wait(1):
                return
