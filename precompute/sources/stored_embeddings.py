"""Embeddings that the user already has: both the texts and their vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cognates.core.errors import InputError
from cognates.precompute.sources.corpus import Document, read_lines
from cognates.precompute.sources.hashing import digest_files


class _Table(NamedTuple):
    vectors: np.ndarray
    documents: list[Document]
    row_of: dict[str, int]


@dataclass(frozen=True)
class StoredEmbeddings:
    content: str
    name: str = field(compare=False)
    files: tuple[Path, ...] = field(compare=False)  # a Parquet file, or a .npy and its texts
    streamed, seconds, prefix = False, 1e-5, None

    @property
    def dimension(self) -> int:
        return _read(self.files, self.content, None).vectors.shape[1]

    def records(self, topic_field: str | None = None) -> Iterator[Document]:
        return (document for document in _read(self.files, self.content, topic_field).documents if document.text)

    def embed(self, texts: Sequence[str], device: str) -> np.ndarray:
        table = _read(self.files, self.content, None)
        return table.vectors[[table.row_of[text] for text in texts]]


def _from_parquet(path: Path, topic_field: str | None) -> tuple[np.ndarray, list[Document]]:
    with path.open("rb") as file:
        table = pq.read_table(file)
    table = table.rename_columns([name.strip().lower() for name in table.column_names])
    for name in ("text", "embedding", *([topic_field.lower()] if topic_field else [])):
        if name not in table.column_names:
            raise InputError(
                f"{path} has no column '{name}', only: {', '.join(table.column_names)}. Rename the right one."
            )
    topics = table[topic_field.lower()].to_pylist() if topic_field else [None] * len(table)
    texts = zip(table["text"].cast(pa.string()).to_pylist(), topics, strict=True)
    documents = [Document((text or "").strip(), None if topic is None else str(topic)) for text, topic in texts]
    return np.stack(table["embedding"].to_numpy()), documents


@lru_cache(maxsize=2)
def _read(files: tuple[Path, ...], content: str, topic_field: str | None) -> _Table:
    try:
        if len(files) == 1:
            vectors, documents = _from_parquet(files[0], topic_field)
        else:
            vectors, documents = (
                np.load(files[0], mmap_mode="r", allow_pickle=False),
                list(read_lines(files[1], topic_field)),
            )
    except InputError:
        raise
    except (ValueError, TypeError, EOFError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read the embeddings in {files[0]}: {error}. Save one vector of numbers a text."
        ) from error
    if not isinstance(vectors, np.ndarray) or vectors.ndim != 2 or vectors.dtype.kind not in "fi":
        raise InputError(f"{files[0]} does not hold a matrix of numbers. Save one row for each text.")
    while len(documents) > len(vectors) and not documents[-1].text:
        documents.pop()  # blank lines at the end
    if len(documents) != len(vectors):
        raise InputError(
            f"{files[0]} has {len(vectors):,} rows, but {files[-1]} has {len(documents):,} texts. "
            "Give one text a line, in the same order."
        )
    return _Table(vectors, documents, {document.text: row for row, document in enumerate(documents)})


def find_stored(path: Path, texts: Path | None) -> StoredEmbeddings:
    if path.suffix.lower() == ".parquet":
        files: tuple[Path, ...] = (path,)
    elif texts is None:
        raise InputError(f"{path} holds no texts. Give them as the ladder's corpus, one a line.")
    else:
        files = (path, texts)
    for file in files:
        if not file.is_file():
            raise InputError(f"{file} does not exist. Check the ladder's embeddings and corpus.")
    return StoredEmbeddings(digest_files(files), path.name, files)
