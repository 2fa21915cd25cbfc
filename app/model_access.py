"""The dashboard's three uses of a model. Browsing never comes here, and so imports no torch."""

from __future__ import annotations

import threading
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from cognates.precompute.store.reader import StudyReader

if TYPE_CHECKING:
    from cognates.precompute.live import LiveTest

# Each browser has a thread, and transformers' lazy imports fail when two threads make them at once.
_one_at_a_time = threading.Lock()


@lru_cache(4)
def _loaded(
    root: Path, paths: tuple[str, str], names: tuple[str, str], site: tuple[str, str | None, str, bool]
) -> LiveTest:
    from cognates.precompute.live import in_study

    return in_study(root, paths, names, *site)


def live_test(study: StudyReader, one: pd.Series, other: pd.Series) -> LiveTest:
    """For two rows of `dictionaries`."""
    site = one.model, one.revision if pd.notna(one.revision) else None, one.hook, bool(one.prepend_bos)
    with _one_at_a_time:
        return _loaded(study.root, (one.path, other.path), (one.dictionary, other.dictionary), site)


def fire(study: StudyReader, dictionary: str, text: str) -> tuple[list[str], pd.DataFrame]:
    with _one_at_a_time:
        from cognates.precompute import additions

        return additions.fire(study, dictionary, text)


def add_hierarchy(study: StudyReader, path: Path) -> str:
    with _one_at_a_time:
        from cognates.precompute import additions

        return additions.add_hierarchy(study, path)
