"""Bytes to text, for every file that a user saves."""

import codecs
from pathlib import Path

from cognates.core.errors import InputError


def encoding_of(opening: bytes) -> str:
    """UTF-8, unless a byte-order mark says UTF-16."""
    return "utf-16" if opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return path.read_text(encoding=encoding_of(file.read(4)))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
