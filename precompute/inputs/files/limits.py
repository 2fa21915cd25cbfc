"""How much the readers of text take, and how they refuse more. docs/inputs.md lists the same numbers."""

from pathlib import Path

from cognates.core.errors import InputError

LONGEST_DOCUMENT = 20_000_000  # characters in a line, a paragraph, a cell or a JSON record; a long novel has 3 million
DEEPEST_NESTING = 100  # of JSON and TOML
MAX_EXPANSION = 200  # of a compressed file; prose expands 3 to 6 times
FREE_BYTES = 16_000_000  # up to which any expansion is allowed
STUDY_FILE_BYTES = 1_000_000


def check_length(length: int, place: str) -> None:
    """Refuse a document of `length` characters if it is too long. `place` says where it is."""
    if length > LONGEST_DOCUMENT:
        raise InputError(f"{place} is over {LONGEST_DOCUMENT:,} characters long. Divide it into shorter documents.")


def check_size(path: Path, size: int, stored: int, max_bytes: int | None) -> None:
    """Refuse a file if the `size` bytes that came out of `stored` bytes of it are too many."""
    if max_bytes is not None and size > max_bytes:
        raise InputError(f"{path} holds over {max_bytes / 1e6:g} MB, the limit for such a file. Give a smaller one.")
    if size > max(FREE_BYTES, MAX_EXPANSION * stored):
        raise InputError(
            f"{path} expands to over {MAX_EXPANSION} times its size, as a compression bomb does. "
            "If you trust it, save it as an uncompressed text file."
        )


def too_deep(place: str) -> InputError:
    return InputError(f"{place} is nested over {DEEPEST_NESTING} levels deep. Flatten it.")


def check_nesting(value: object, place: str, depth: int = 1) -> None:
    """Refuse lists and dictionaries that are nested too deeply."""
    if isinstance(value, list | dict):
        if depth > DEEPEST_NESTING:
            raise too_deep(place)
        for item in value.values() if isinstance(value, dict) else value:
            check_nesting(item, place, depth + 1)
