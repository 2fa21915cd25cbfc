"""Text to read: the bundled corpus, a file, or a data set on the hub."""

from __future__ import annotations

import bz2
import gzip
import json
import lzma
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path
from typing import IO, NamedTuple

from cognates import data
from cognates.core.errors import InputError
from cognates.precompute.sources.decoding import encoding_of
from cognates.precompute.sources.hashing import digest_files

BUNDLED, HUB_PREFIX = "bundled", "hf:"
_SHIPPED = {BUNDLED: ("addresses", "glosses"), "glosses": ("glosses",), "nouns": ("nouns",)}
_OPENERS: dict[str, Callable[..., IO]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_JSON_LINES = (".jsonl", ".ndjson")
_UNREAD = (".csv", ".tsv", ".parquet", ".json", ".zip", ".pdf", ".docx", ".xlsx", ".zst", ".tar")


class Document(NamedTuple):
    text: str
    topic: str | None = None


@dataclass(frozen=True)
class Corpus:
    content: str  # a hash of the files, or a hub data set's name
    name: str = field(compare=False)
    files: tuple[Path, ...] = field(compare=False)

    @property
    def streamed(self) -> bool:
        """Too large to read to its end."""
        return not self.files

    def records(self, topic_field: str | None = None) -> Iterator[Document]:
        from_files = chain.from_iterable(_from_file(path, topic_field, _paragraphs) for path in self.files)
        found = _from_hub(self.name, topic_field) if self.streamed else from_files
        return (Document(text.strip(), topic) for text, topic in found if text.strip())

    def documents(self) -> Iterator[str]:
        return (document.text for document in self.records())


def find_corpus(source: str, base: Path = Path(), column: str | None = None) -> Corpus:
    if source.startswith(HUB_PREFIX):
        return Corpus(source, source, ())
    if source in _SHIPPED:
        files = tuple(data.TEXT / f"{name}.jsonl.xz" for name in _SHIPPED[source])
    else:
        files = (base / Path(source).expanduser(),)
        if not files[0].is_file():
            state = "is a folder" if files[0].exists() else "does not exist"
            raise InputError(f"The corpus {files[0]} {state}. Give a .txt or .jsonl file, or '{BUNDLED}'.")
    corpus = Corpus(digest_files(files), source, files)
    if next(corpus.documents(), None) is None:
        raise InputError(f"The corpus {files[0]} is empty. Give a file with text in it, or '{BUNDLED}'.")
    return corpus


def read_lines(path: Path, topic_field: str | None) -> Iterator[Document]:
    """One document a line, blank lines included, for a file whose lines number the rows of another."""
    return (Document(text.strip(), topic) for text, topic in _from_file(path, topic_field, iter))


def _from_file(path: Path, topic_field: str | None, divide: Callable[[IO[str]], Iterator[str]]) -> Iterator[Document]:
    opener = _OPENERS.get(path.suffix.lower(), open)
    kind = Path(path.stem if opener is not open else path).suffix.lower()
    if kind in _UNREAD:
        raise InputError(f"The corpus {path} is a {kind} file. Save it as .txt, or as .jsonl with a 'text' field.")
    try:
        with opener(path, "rb") as raw:
            encoding = encoding_of(raw.read(4))
        with opener(path, "rt", encoding=encoding) as file:
            yield from _json_lines(file, path, topic_field) if kind in _JSON_LINES else map(Document, divide(file))
    except UnicodeError as error:
        raise InputError(f"The corpus {path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise InputError(f"Cannot read the corpus {path}: {error}. Check that the file is whole.") from error


def _paragraphs(file: IO[str]) -> Iterator[str]:
    """Documents are separated by blank lines if the file's opening has some, and are lines if not."""
    opening = file.readlines(1 << 16)
    lines = (line.rstrip() for line in chain(opening, file))
    runs = [len(list(run)) for filled, run in groupby(opening, lambda line: bool(line.strip())) if filled]
    # A stray blank line in a list of one text a line does not make it two documents.
    if len(runs) < 2 or sum(runs) / len(runs) > 30:
        return lines
    return ("\n".join(run) for filled, run in groupby(lines, bool) if filled)


def _document(record: object, place: str, topic_field: str | None) -> Document:
    topic = None
    if isinstance(record, dict):
        fields = {str(key).strip().lower(): value for key, value in record.items()}
        if "text" not in fields:
            raise InputError(f"{place} has no 'text' field, only: {', '.join(record)}. Rename the right one.")
        record, topic = fields["text"] or "", fields.get(topic_field.lower()) if topic_field else None
    if not isinstance(record, str):
        raise InputError(f"{place} has {type(record).__name__} where text should be. Correct or remove it.")
    text = record.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
    return Document(text, None if topic is None else str(topic))


def _json_lines(file: IO[str], path: Path, topic_field: str | None) -> Iterator[Document]:
    for number, line in enumerate(file, 1):
        if line.strip():
            try:
                record = json.loads(line)
            except ValueError as error:
                raise InputError(f"Line {number} of {path} is not JSON ({error}). Correct or remove it.") from error
            yield _document(record, f"Line {number} of {path}", topic_field)


def _from_hub(source: str, topic_field: str | None) -> Iterator[Document]:
    name = source.removeprefix(HUB_PREFIX)
    try:
        from datasets import load_dataset
    except ImportError as error:
        raise InputError("Hub data sets need the 'hub' extra. Run: pip install '.[hub]'") from error
    try:
        for record in load_dataset(name, split="train", streaming=True):
            yield _document(record, f"The data set {name}", topic_field)
    except InputError:
        raise
    except Exception as error:  # network and hub errors share no base
        raise InputError(
            f"Cannot stream the data set {name} ({type(error).__name__}). "
            "Check its name and the connection, or give a local file as the corpus."
        ) from error
