"""Reading a study: an in-memory DuckDB with a view for each table, over the files the manifest lists."""

from __future__ import annotations

import glob
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from cognates.core.errors import InputError
from cognates.precompute.store.manifest import read_manifest
from cognates.precompute.store.schemas import TABLES

Parameters = Sequence[object] | Mapping[str, object] | None


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _plain(value: object) -> object:
    """DuckDB refuses NumPy's scalars, which is what a result's cells are."""
    return value.item() if isinstance(value, np.generic) else value


class StudyReader:
    """A study as it stood when it was opened. Threads may share it."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.manifest = read_manifest(root)
        self._files: dict[str, list[Path]] = defaultdict(list)
        for job in self.manifest.jobs:
            for table in job.tables if job.state == "done" else ():
                self._files[table].append(self.root / job.folder / f"{table}.parquet")
        self._views: set[str] = set()
        self._lock = threading.Lock()
        self._connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
        )
        for name in TABLES:
            self._connection.from_arrow(TABLES[name].schema.empty_table()).create(f"_{name}")
        folders = ", ".join(_quoted(f"{folder}/") for folder in {str(self.root), glob.escape(str(self.root))})
        self._connection.execute(
            f"SET allowed_directories = [{folders}]; SET enable_external_access = false; "
            "SET python_enable_replacements = false; SET parquet_metadata_cache = true; SET lock_configuration = true"
        )

    def has(self, table: str) -> bool:
        return bool(self._files.get(table))

    def _make_views(self, query: str) -> None:
        """Made on first mention, since each one opens its files. Listing the tables mentions all."""
        words = query.lower()
        listing = any(word in words for word in ("show", "information_schema", "duckdb_"))
        with self._lock:
            for name in TABLES.keys() - self._views:
                if not (listing or name in words):
                    continue
                # The empty table gives the columns, including any that an older study's files lack.
                source = f"SELECT * FROM _{name}"
                if self.has(name):
                    files = ", ".join(_quoted(glob.escape(str(path))) for path in self._files[name])
                    source += f" UNION ALL BY NAME FROM read_parquet([{files}], hive_partitioning = false)"
                self._connection.execute(f"CREATE VIEW {name} AS {source}")
                self._views.add(name)

    def arrow(self, query: str, parameters: Parameters = None) -> pa.Table:
        try:
            statements = duckdb.extract_statements(query)
            if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
                raise InputError("A study can only be read. Give one SELECT statement.")
            self._make_views(query)
            if isinstance(parameters, Mapping):
                parameters = {name: _plain(value) for name, value in parameters.items()}
            elif parameters is not None:
                parameters = [_plain(value) for value in parameters]
            with self._connection.cursor() as cursor:
                return cursor.sql(query, params=parameters).to_arrow_table()
        except duckdb.CatalogException as error:
            raise InputError(f"{str(error).splitlines()[0]} The tables are: {', '.join(TABLES)}.") from error
        except duckdb.Error as error:
            damaged = isinstance(error, duckdb.IOException) or "parquet" in str(error).splitlines()[0].lower()
            cure = "If that is one of the study's files, delete its folder and run the study again."
            raise InputError(f"{error}\n{cure}" if damaged else str(error)) from error

    def sql(self, query: str, parameters: Parameters = None) -> pd.DataFrame:
        """Run one SELECT. Parameters fill `?` from a list, or `$name` from a mapping."""
        return self.arrow(query, parameters).to_pandas()


def open_study(folder: str | Path) -> StudyReader:
    """Open a study folder for `.sql(...)`, with no need of the model or of torch."""
    return StudyReader(Path(folder).expanduser())
