"""Matchers that users bring: a Python function, or a file of ranked pairs."""

from __future__ import annotations

import csv
import importlib.util
import io
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cognates.core.errors import InputError
from cognates.core.features import Features
from cognates.core.matching.matchers import Problem
from cognates.core.matching.pairs import Pairs
from cognates.precompute.sources.decoding import read_text
from cognates.precompute.sources.hashing import digest_files
from cognates.precompute.sources.local_imports import source_files


def _as_pairs(table: np.ndarray, widths: tuple[int, int], origin: str) -> Pairs:
    """Rows of (feature of A, feature of B) or (..., score), best first."""
    for column, width, name in zip(table.T, widths, ("feature_a", "feature_b"), strict=False):
        wrong = ~((column == np.round(column)) & (column >= 0) & (column < width))
        if wrong.any():
            raise InputError(
                f"{origin} gives {name} = {column[wrong][0]:g}, but that dictionary's features are numbered "
                f"0 to {width - 1}. Correct it."
            )
    scores = table[:, 2] if table.shape[1] == 3 else np.full(len(table), np.nan)
    return Pairs(table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), scores)


def _failure(error: BaseException, file: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]} of {file})" if lines else "")


@dataclass(frozen=True)
class UserFunction:
    reference: str  # module:function
    content: str  # a hash of its source, with the user's modules that it imports
    file: Path = field(compare=False)
    base: Path = field(compare=False)

    @staticmethod
    def find(reference: str, base: Path) -> UserFunction:
        """The module is looked for beside the study file, and then among the installed ones."""
        module = reference.partition(":")[0]
        file = base.joinpath(*module.split(".")).with_suffix(".py")
        if not file.is_file():
            try:
                spec = importlib.util.find_spec(module)
            except (ImportError, ValueError):
                spec = None
            if spec is None or not spec.has_location or spec.origin is None:
                raise InputError(
                    f"The matcher {reference} has no module: {file} does not exist. Put it there, or install it."
                )
            file = Path(spec.origin)
        file, base = file.resolve(), base.resolve()
        found = UserFunction(reference, digest_files(source_files(file, base)), file, base)
        _load(found)
        return found

    def __call__(self, problem: Problem) -> Pairs:
        try:
            # Copies, so that a matcher that works in place cannot disturb the evaluation.
            result = _load(self)(
                *(
                    Features(s.directions.copy(), s.index.copy() if s.activations is not None else None)
                    for s in (problem.a, problem.b)
                )
            )
            table = np.asarray(result if hasattr(result, "__len__") else list(result), dtype=np.float64)
        except Exception as error:
            raise InputError(f"The matcher {self.reference} failed with {_failure(error, self.file)}.") from error
        table = table if table.size else np.zeros((0, 2))
        if table.ndim != 2 or table.shape[1] not in (2, 3):
            raise InputError(
                f"The matcher {self.reference} returned shape {table.shape}. It must return rows of "
                "(feature_a, feature_b) or (feature_a, feature_b, score), best first."
            )
        return _as_pairs(table, (problem.a.width, problem.b.width), f"The matcher {self.reference}")


@cache
def _load(matcher: UserFunction) -> Callable[..., Any]:
    name, _, function = matcher.reference.partition(":")
    if str(matcher.base) not in sys.path:
        sys.path.append(str(matcher.base))  # for the modules beside it
    spec = importlib.util.spec_from_file_location(name, matcher.file)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    try:
        # From source: cached bytecode goes by the second, and could outlive a quick edit.
        exec(compile(matcher.file.read_bytes(), str(matcher.file), "exec", dont_inherit=True), module.__dict__)
    except Exception as error:
        raise InputError(
            f"Importing the matcher {matcher.reference} failed with {_failure(error, matcher.file)}."
        ) from error
    if not callable(getattr(module, function, None)):
        raise InputError(f"{matcher.file} has no function '{function}'. Name the matcher as module:function.")
    return getattr(module, function)


@dataclass(frozen=True)
class ListedPairs:
    """One comparison's rows of a file of pairs."""

    rows: tuple[tuple[float, ...], ...] = field(repr=False)

    def __call__(self, problem: Problem) -> Pairs:
        return _as_pairs(np.array(self.rows), (problem.a.width, problem.b.width), "The list of pairs")


class PairFile:
    """Columns feature_a and feature_b; source and target; and rank or score unless the rows are in order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        table = self._read().rename(columns=lambda name: "_".join(str(name).lower().split()))
        table = table.map(lambda cell: (cell.strip() or None) if isinstance(cell, str) else cell).dropna(how="all")
        columns = [name for name in table.columns if not name.startswith("unnamed")]
        if not {"feature_a", "feature_b"} <= set(columns) or table.empty or len(set(columns)) < len(columns):
            raise InputError(
                f"{path} needs a header with feature_a and feature_b, once each, above at least one pair. "
                f"It has {len(table)} rows under: {', '.join(table.columns)}."
            )
        for name in ("feature_a", "feature_b", "rank", "score"):
            if name in ("rank", "score") and name in table and table[name].isna().all():
                del table[name]
            if name in table:
                numbers = pd.to_numeric(table[name], errors="coerce")
                if numbers.isna().any():
                    wrong = table[name][numbers.isna()].iloc[0]
                    found = f"an empty {name}" if pd.isna(wrong) else f"{name} = {wrong!r}"
                    raise InputError(f"{path} has {found}. Write a plain number, such as 12 or 0.5.")
                table[name] = numbers
        if "rank" in table or "score" in table:
            table = table.sort_values("rank" if "rank" in table else "score", ascending="rank" in table, kind="stable")
        self.table = table

    def _read(self) -> pd.DataFrame:
        try:
            if self.path.suffix.lower() == ".parquet":
                return pd.read_parquet(self.path)
            lines = read_text(self.path).splitlines()
            header = next((n for n, line in enumerate(lines) if "feature_a" in line.lower().replace(" ", "_")), 0)
            separator = max(",;\t|", key="".join(lines[header : header + 1]).count)
            text = io.StringIO("\n".join(lines[header:]))
            return pd.read_csv(
                text, sep=separator, dtype=str, skipinitialspace=True, keep_default_na=False, index_col=False
            )
        except InputError:
            raise
        except (OSError, ValueError, csv.Error) as error:
            raise InputError(f"Cannot read the pairs in {self.path}: {error}. Give a CSV or Parquet table.") from error

    def check(self, comparisons: list[tuple[str, str]]) -> None:
        """Every row must belong to one of the study's comparisons."""
        if not {"source", "target"} <= set(self.table.columns):
            if len(comparisons) != 1:
                raise InputError(
                    f"{self.path} does not say which dictionaries its pairs join, and the study has "
                    f"{len(comparisons)} comparisons. Add the columns source and target."
                )
            self.table["source"], self.table["target"] = comparisons[0]
        known = {frozenset(names) for names in comparisons}
        for source, target in self.table[["source", "target"]].drop_duplicates().itertuples(index=False):
            if frozenset((source, target)) not in known:
                names = ", ".join(dict.fromkeys(name for names in comparisons for name in names))
                raise InputError(
                    f"{self.path} pairs '{source}' with '{target}', which the study does not compare. "
                    f"Name two dictionaries of one family, from: {names}."
                )

    def between(self, source: str, target: str, widths: tuple[int, int]) -> ListedPairs | None:
        """Rows that name the two the other way round count too."""
        table = self.table
        forward = ((table.source == source) & (table.target == target)).to_numpy()
        backward = ((table.source == target) & (table.target == source)).to_numpy()
        rows = table[["feature_a", "feature_b", *(["score"] if "score" in table else [])]].to_numpy(
            np.float64, copy=True
        )
        rows[backward, :2] = rows[backward][:, [1, 0]]
        rows = rows[forward | backward]
        _as_pairs(rows, widths, str(self.path))
        return ListedPairs(tuple(map(tuple, rows.tolist()))) if len(rows) else None
