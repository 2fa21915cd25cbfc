"""Run the jobs that a study folder does not hold yet."""

from __future__ import annotations

import logging
import shutil
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import torch

from cognates.core.errors import InputError
from cognates.precompute.jobs.job import Job, Work
from cognates.precompute.progress import Meter
from cognates.precompute.sources.devices import choose_device
from cognates.precompute.store import writer
from cognates.precompute.store.manifest import MANIFEST, Entry, Manifest, write_json
from cognates.precompute.study import Study
from cognates.precompute.wording import disk_size

log = logging.getLogger("cognates")
PACKAGES = (
    "cognates",
    "torch",
    "transformers",
    "transformer-lens",
    "sae-lens",
    "sentence-transformers",
    "numpy",
    "scipy",
    "scikit-learn",
)


class Outcome(NamedTuple):
    computed: int
    reused: int
    failures: list[Exception]


def _contents(job: Job, done: dict[str, writer.Receipt]) -> list[str | None]:
    return [done[needed.key].content if needed.key in done else None for needed in job.inputs]


def _receipt(root: Path, job: Job, done: dict[str, writer.Receipt]) -> writer.Receipt | None:
    """The job's receipt, if it is whole and was made from what its inputs hold now."""
    receipt = writer.read_receipt(root / job.folder)
    return receipt if receipt and receipt.inputs == _contents(job, done) else None


def finished(root: Path, jobs: list[Job]) -> dict[str, writer.Receipt]:
    """By key, the jobs that need not run."""
    done: dict[str, writer.Receipt] = {}
    for job in jobs:
        if all(_contents(job, done)) and (receipt := _receipt(root, job, done)):
            done[job.key] = receipt
    return done


def _check_space(root: Path, jobs: list[Job]) -> None:
    needed, free = (sum(job.bytes for job in jobs if not (root / job.folder).exists()), shutil.disk_usage(root).free)
    if needed > free:
        raise InputError(
            f"The study needs about {disk_size(needed)} more, and {root} has {disk_size(free)} free. "
            "Choose another disk with --out, or use fewer tokens."
        )


def _compute(root: Path, job: Job, done: dict[str, writer.Receipt], device: str, meter: Meter) -> writer.Receipt:
    started, scratch = time.monotonic(), writer.scratch_folder(root)
    with torch.no_grad():
        writer.write_tables(
            scratch, job.run(Work(root, scratch, device, meter.advance, done, root / ".checkpoints" / job.key))
        )
    return writer.publish(scratch, root / job.folder, _contents(job, done), round(time.monotonic() - started, 2))


def _mark_done(entry: Entry, receipt: writer.Receipt) -> None:
    entry.state, entry.tables, entry.content, entry.seconds = ("done", receipt.tables, receipt.content, receipt.seconds)


def run(
    study: Study, jobs: list[Job], root: Path, device: str | None = None, started: Callable[[], None] | None = None
) -> Outcome:
    """`started` is called once the folder can be opened. A failed job stops only those that need it."""
    device = choose_device(device)
    with writer.writing(root):
        done = finished(root, jobs)
        waiting = [job for job in jobs if job.key not in done]
        _check_space(root, waiting)
        entries = {job.key: Entry(label=job.label, folder=job.folder) for job in jobs}
        for key, stored in done.items():
            _mark_done(entries[key], stored)
        manifest = Manifest(
            title=study.title,
            rough=study.rough,
            settings=study.model_dump(mode="json"),
            packages={name: version(name) for name in PACKAGES},
            jobs=list(entries.values()),
        )
        write_json(root / MANIFEST, manifest)
        computed, failures = 0, []
        with Meter(root, waiting) as meter:
            if started:
                started()
            for job in waiting:
                entry = entries[job.key]
                meter.begin(job)
                if not all(needed.key in done or job.can_do_without(needed) for needed in job.inputs):
                    entry.state = "skipped"
                    continue
                try:
                    # An input that was made again may have come out the same.
                    receipt = _receipt(root, job, done)
                    if receipt is None:
                        receipt = _compute(root, job, done, device, meter)
                        computed += 1
                    done[job.key] = receipt
                    _mark_done(entry, receipt)
                    meter.end(f"{receipt.seconds:.1f} s")
                except Exception as error:
                    log.debug("The job failed.", exc_info=True)
                    failures.append(error)
                    entry.state = "failed"
                    entry.error = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                    meter.end("failed")
                write_json(root / MANIFEST, manifest)
        write_json(root / MANIFEST, manifest)
    return Outcome(computed, len(done) - computed, failures)
