"""Run the jobs that a study folder does not hold yet."""

import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import UTC, datetime
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

from cognates.core.errors import InputError, Misread
from cognates.precompute.engine.attempts import Pool, Result, Staged, Task, ThisProcess, describe
from cognates.precompute.engine.hub_commits import commits_of
from cognates.precompute.engine.job import Job, in_order
from cognates.precompute.engine.progress import Meter
from cognates.precompute.engine.released_keys import released_paths, with_released_keys
from cognates.precompute.engine.rewriting import models_of
from cognates.precompute.engine.study_models import check_models, with_study_dtype
from cognates.precompute.inputs.models.devices import choose_device
from cognates.precompute.store import writer
from cognates.precompute.store.earlier import keep_displaced
from cognates.precompute.store.manifest import LAST_STAGE, Entry, Manifest, read_manifest
from cognates.precompute.store.receipts import DamagedError, Receipt, read_receipt
from cognates.precompute.store.same_features import follow_features
from cognates.precompute.store.settings import Study
from cognates.precompute.wording import disk_size

log = logging.getLogger("cognates")
PACKAGES = "cognates torch transformers transformer-lens sae-lens sentence-transformers numpy scipy scikit-learn"


class Outcome(NamedTuple):
    computed: int
    reused: int
    failures: list[Exception]


@cache
def _packages() -> dict[str, str]:
    found = {}
    for name in PACKAGES.split():
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def _contents(job: Job, done: dict[str, Receipt]) -> list[str | None]:
    """Return what the job's receipt must list for it to be reused."""
    return [*(done[needed.key].content if needed.key in done else None for needed in job.inputs), *job.locations]


def _receipt(root: Path, job: Job, done: dict[str, Receipt]) -> Receipt | None:
    """Return the job's receipt, if it is intact and was made from what its inputs hold now."""
    try:
        return read_receipt(root / job.folder, _contents(job, done))
    except DamagedError as error:
        log.warning(f"{error} is damaged or missing, so this job is to run again: {job.label}.")
        return None


def finished(root: Path, jobs: list[Job]) -> dict[str, Receipt]:
    """Find the jobs that need not run, by key."""
    done: dict[str, Receipt] = {}
    for job in jobs:
        if all(_contents(job, done)) and (receipt := _receipt(root, job, done)):
            done[job.key] = receipt
    return done


def preview(root: Path, jobs: list[Job], dtype: str = "auto", device: str | None = None) -> tuple[list[Job], set[str]]:
    """Return the jobs as a run in this folder would key them, and the keys of those that it would reuse."""
    jobs, _ = with_study_dtype(root, jobs, dtype, choose_device(device))
    jobs = with_released_keys(root, jobs, released_paths(root))
    done = set(finished(root, jobs))
    check_models([job for job in jobs if job.key not in done], None)
    return jobs, done


def _check_space(root: Path, jobs: list[Job], at_once: int) -> None:
    temporary = sorted((job.cost(root).temporary_bytes for job in jobs), reverse=True)[:at_once]
    needed = sum(job.cost(root).bytes for job in jobs if not (root / job.folder).exists()) + sum(temporary)
    if needed > (free := shutil.disk_usage(root).free):
        raise InputError(
            f"The study needs about {disk_size(needed)} more, and {root} has {disk_size(free)} free. "
            "Choose another disk with --out, use fewer tokens, or train with stream = true."
        )


def _checks_before(jobs: list[Job]) -> dict[str, tuple[str, ...]]:
    """List the checks that each job waits for, by key. No check waits for another, so that all of them report."""
    for_checks = {job.key for job in in_order([job for job in jobs if job.is_check])}
    earlier: tuple[str, ...] = ()
    waits = {}
    for job in jobs:
        waits[job.key] = () if job.key in for_checks else earlier
        earlier += (job.key,) if job.is_check else ()
    return waits


class _Run:
    """Hands each job to the pool once its inputs have ended, in the plan's order, and records what comes back."""

    def __init__(
        self,
        root: Path,
        scratch: Path,
        manifest: Manifest,
        jobs: list[Job],
        pool: Pool,
        listed: bool = True,
        stages: Mapping[str, str] | None = None,
    ) -> None:
        """With `listed`, the jobs are appended to the manifest. `stages` maps a job's key to its stage's name."""
        self._listed, self._stages = listed, stages or {}
        self._root, self._scratch, self._pool = root.resolve(), scratch.resolve(), pool
        self._done = finished(root, jobs)
        self._waiting = {job.key: job for job in jobs if job.key not in self._done}
        self._open = set(self._waiting)  # waiting or running
        # A recomputed input may have the same content as before, so these jobs' receipts are checked later.
        self._unexamined = {key for key, job in self._waiting.items() if not all(_contents(job, self._done))}
        self._checks_before = _checks_before(jobs)
        self._computed = 0
        self._failures: list[Exception] = []
        _check_space(root, list(self._waiting.values()), pool.size)
        check_models(list(self._waiting.values()), pool.device if isinstance(pool, ThisProcess) else None)
        for model in () if isinstance(pool, ThisProcess) else models_of(list(self._waiting.values())):
            model.weight_files()  # workers may have no connection to the hub
        self._ledger = writer.Ledger(root, manifest, [self.entry(job) for job in jobs if listed])
        self._meter = Meter(root, list(self._waiting.values()), self._stages, self._ledger.flush)

    def entry(self, job: Job) -> Entry:
        entry = Entry(label=job.label, folder=job.folder, slot=job.slot, until=job.until)
        entry.stage = self._stages.get(job.key)
        return entry.finished(self._done[job.key]) if job.key in self._done else entry

    def complete(
        self, started: Callable[[], None] | None = None, answered: Callable[[], None] | None = None
    ) -> Outcome:
        self._ledger.flush()
        try:
            follow_features(self._root, self._ledger.entries)
            with self._meter:
                if started:
                    started()
                while self._open:
                    if answered and not self._failures and all(self._stages.get(k) == LAST_STAGE for k in self._open):
                        with self._meter.hidden():
                            self._ledger.flush()
                            answered()
                        answered = None
                    self._start_ready()
                    for task, result in self._pool.collect() if self._open else ():
                        self._receive(task.job, result)
        finally:
            self._ledger.flush()
            writer.drop_checkpoints(self._root, self._done)
        return Outcome(self._computed, len(self._done) - self._computed, self._failures)

    def _start_ready(self) -> None:
        for job in list(self._waiting.values()):
            if not self._pool.has_room(job) or any(needed.key in self._open for needed in job.inputs):
                continue
            if not self._open.isdisjoint(checks := self._checks_before[job.key]):
                continue
            del self._waiting[job.key]
            self._meter.begin(job)
            is_stopped = checks and any(isinstance(failure, Misread) for failure in self._failures)
            if is_stopped or not all(needed.key in self._done or job.can_do_without(needed) for needed in job.inputs):
                self._end(job, self.entry(job).model_copy(update={"state": "skipped"}))
            elif job.key in self._unexamined and (receipt := _receipt(self._root, job, self._done)):
                self._done[job.key] = receipt
                self._end(job, self.entry(job))
            else:
                beneath = frozenset(other.key for other in in_order([job]) if other.key in self._done)
                task = Task(job, self._root, self._scratch, _contents(job, self._done), beneath)
                self._pool.submit(task, partial(self._meter.advance, job))

    def _receive(self, job: Job, result: Result) -> None:
        if isinstance(result, Staged):
            try:
                writer.publish(result.folder, self._root / job.folder)
            except OSError as error:
                result = error
        if isinstance(result, Staged):
            self._done[job.key], self._computed = result.receipt, self._computed + 1
            writer.drop_checkpoints(self._root, [job.key])
            self._end(job, self.entry(job), computed=True)
        else:
            self._failures.append(result)
            self._end(job, self.entry(job).model_copy(update={"state": "failed", "error": describe(result)}))

    def _end(self, job: Job, entry: Entry, computed: bool = False) -> None:
        self._open.remove(job.key)
        if self._listed:
            self._ledger.record(entry)
            if job.area == "dictionaries":
                follow_features(self._root, self._ledger.entries)
        self._meter.end(job, entry.state, computed)


def _pool(device: str | None, workers: int | None, scheduler: str | None) -> AbstractContextManager[Pool]:
    if workers is None and scheduler is None:
        return nullcontext(ThisProcess(choose_device(device)))
    if workers is not None and scheduler is not None:
        raise InputError("--workers starts a cluster and --scheduler joins one. Give only one of them.")
    try:
        from cognates.precompute.engine import cluster
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("cryptography", "dask", "distributed"):
            raise
        raise InputError("--workers and --scheduler need the 'cluster' extra. Run: pip install '.[cluster]'") from error
    return cluster.joined(scheduler or "", device) if workers is None else cluster.local(workers, choose_device(device))


def run(
    study: Study,
    jobs: list[Job],
    root: Path,
    device: str | None = None,
    started: Callable[[], None] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    command: str | None = None,
    stages: Sequence[str] = (),
    answered: Callable[[], None] | None = None,
) -> Outcome:
    """Run the jobs. `stages` may give each job's stage. A failure stops only its dependants.

    `started` is called once the folder can be opened, and `answered` if nothing has failed and only the atlas is left.
    """
    settings = study.model_dump(mode="json")
    manifest = Manifest(title=study.title, rough=study.rough, settings=settings, packages=_packages(), jobs=[])
    manifest.started, manifest.command = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC", command
    with _pool(device, workers, scheduler) as pool, writer.writing(root) as scratch:
        jobs, manifest.dtype = with_study_dtype(root, jobs, study.dtype, "cpu" if scheduler else choose_device(device))
        manifest.released_paths = released_paths(root)
        jobs = with_released_keys(root, jobs, manifest.released_paths)
        manifest.commits = commits_of(root, jobs)
        by_key = {job.key: stage for job, stage in zip(jobs, stages, strict=False)}
        this_run = _Run(root, scratch, manifest, jobs, pool, stages=by_key)
        if displaced := keep_displaced(root, list(map(this_run.entry, jobs))):
            log.warning(displaced.notice(root))
        return this_run.complete(started, answered)


def extend(root: Path, jobs: list[Job], device: str | None = None) -> Outcome:
    """Add jobs to a study, each in place of any that had its slot. Unless all succeed, the study stays as it was."""
    read_manifest(root)  # `writing` would make a study of an empty folder
    pool, jobs = ThisProcess(choose_device(device)), in_order(jobs)
    slots, folders = {job.slot for job in jobs} - {None}, {job.folder for job in jobs}
    with writer.writing(root) as scratch:
        manifest = read_manifest(root)
        outcome = _Run(root, scratch, manifest, jobs, pool, listed=False).complete()
        if not outcome.failures:
            manifest.jobs = [
                entry for entry in manifest.jobs if entry.slot not in slots and entry.folder not in folders
            ]
            _Run(root, scratch, manifest, jobs, pool).complete()
        return outcome
