"""Any SQL over a task's readings, its views and the analyst's own tables."""

from __future__ import annotations

import os
from collections.abc import Mapping

import pyarrow as pa

from veilsum import _native
from veilsum._answers import quiet_table
from veilsum._frames import Data, Path
from veilsum._own_tables import own_table
from veilsum._schema import Schema, schema
from veilsum._terms import Terms


class Session:
    """What `run`, `Analyst.query`, `connect` and the console all ask through. Threads may share one.

    SQL never reaches the network or loads an extension. With `reads_files`, it may name a table's file in `FROM`.
    """

    def __init__(
        self, core: _native.Core, folder: str | None, tables: Mapping[str, Data] | None, *, reads_files: bool
    ) -> None:
        self._core, self._folder, self._reads_files = core, folder, reads_files
        self._tables = {name: own_table(data, name) for name, data in (tables or {}).items()}

    @classmethod
    def deployed(
        cls, folder: Path, tables: Mapping[str, Data] | None = None, *, retry_for: float = 3, reads_files: bool = False
    ) -> Session:
        """That of the analyst whose folder this is. It asks no server."""
        folder = os.path.abspath(folder)
        return cls(_native.Core.deployed(folder, retry_for), folder, tables, reads_files=reads_files)

    @property
    def schema(self) -> Schema:
        """The task, as of the last amendment that a query has met."""
        return schema(self._core.schema())

    def tables(self) -> dict[str, pa.Schema]:
        """The columns of each of the analyst's own tables."""
        return {name: table.schema for name, table in self._tables.items()}

    def views(self) -> dict[str, pa.Schema]:
        """The columns of each view that the folder now has."""
        folder = self._folder
        if folder is None:
            return {}
        return {name: quiet_table(_native.read_view(folder, name)).schema for name in _native.view_names(folder)}

    def reads_readings(self, sql: str) -> bool:
        """Whether `sql` would be put to the servers. Otherwise it is free, and works while they are down."""
        return "readings" in sql.lower()

    def columns(self, sql: str) -> pa.Schema:
        """Those that `query` would give. It spends nothing, and needs no server."""
        return quiet_table(self._core.columns(sql)).schema

    def query(self, sql: str, terms: Terms) -> pa.Table:
        """Answers one statement, or `EXPLAIN` of one. Its notes are only in the metadata."""
        return quiet_table(self._core.ask(terms.asking(sql), terms.fresh)[0])
