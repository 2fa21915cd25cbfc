"""Writing a study: one writer at a time, and each job's folder whole or not at all."""

from __future__ import annotations

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from cognates.core.errors import InputError
from cognates.precompute.sources.hashing import digest_files
from cognates.precompute.store.manifest import HEARTBEAT, MANIFEST, read_manifest, write_json
from cognates.precompute.store.schemas import TABLES, Rows

LOCK, SCRATCH, RECEIPT = ".lock", ".scratch", "job.json"
_OURS = {LOCK, SCRATCH, HEARTBEAT, f".{MANIFEST}.tmp", f".{HEARTBEAT}.tmp", "activations", "dictionaries", "tables"}


class Receipt(BaseModel):
    """What a finished job wrote, and from what."""

    content: str
    inputs: list[str | None]  # their content hashes; None for one that had failed
    sizes: dict[str, int]
    seconds: float

    @property
    def tables(self) -> list[str]:
        return [name.removesuffix(".parquet") for name in self.sizes if name.endswith(".parquet")]


def _check_is_ours(root: Path) -> None:
    if (root / MANIFEST).exists():
        read_manifest(root)
    elif root.exists():
        names = {path.name for path in root.iterdir()} - {".DS_Store"}
        # A study that has lost its manifest is known by its receipts.
        if names - {LOCK} and not (names <= _OURS and any(root.glob(f"*/*/{RECEIPT}"))):
            raise InputError(f"{root} holds other things than a study. Choose a new or empty folder with --out.")


@contextmanager
def writing(root: Path) -> Iterator[None]:
    lock = FileLock(root / LOCK, timeout=0)
    try:
        _check_is_ours(root)
        root.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another run is writing to {root}. Wait for it, or choose another --out.") from error
    except OSError as error:
        raise InputError(f"Cannot write a study to {root}: {error.strerror}. Choose another --out.") from error
    try:
        yield
    finally:
        shutil.rmtree(root / SCRATCH, ignore_errors=True)
        (root / HEARTBEAT).unlink(missing_ok=True)
        lock.release()


def scratch_folder(root: Path) -> Path:
    """Empty, and on the study's own file system so that renaming is atomic."""
    shutil.rmtree(root / SCRATCH, ignore_errors=True)
    folder = root / SCRATCH / "job"
    folder.mkdir(parents=True)
    return folder


def write_tables(folder: Path, results: Iterable[Rows]) -> None:
    parts = defaultdict(list)
    for table, data in results:
        parts[table].append(data)
    for table, pieces in parts.items():
        data = pa.concat_tables(pieces)
        if data.group_by(list(TABLES[table].key)).aggregate([]).num_rows != data.num_rows:
            raise RuntimeError(f"The rows for {table} repeat a key, so joins on it would multiply them.")
        pq.write_table(data, folder / f"{table}.parquet", compression="zstd", row_group_size=16_384)


def publish(scratch: Path, folder: Path, inputs: list[str | None], seconds: float) -> Receipt:
    files = sorted(scratch.iterdir())
    sizes = {path.name: path.stat().st_size for path in files}
    receipt = Receipt(content=digest_files(files), inputs=inputs, sizes=sizes, seconds=seconds)
    write_json(scratch / RECEIPT, receipt)
    folder.parent.mkdir(exist_ok=True)
    if folder.exists():
        folder.rename(scratch.with_name("replaced"))
    scratch.rename(folder)
    return receipt


def read_receipt(folder: Path) -> Receipt | None:
    """None unless the job finished and its files are all there at their full size."""
    try:
        receipt = Receipt.model_validate_json((folder / RECEIPT).read_bytes())
        whole = all((folder / name).stat().st_size == size for name, size in receipt.sizes.items())
    except (OSError, ValidationError):
        return None
    return receipt if whole else None
