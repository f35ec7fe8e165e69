"""Any SQL over a task's readings, its views and the analyst's own tables."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from veilsum import _native
from veilsum._answers import quiet_table
from veilsum._frames import Data, Path
from veilsum._notes import problem
from veilsum._own_tables import own_table
from veilsum._schema import Schema, schema
from veilsum._sql.refusals import NOT_VALID, OUTER_SQL_HINT, UnanswerableError, too_complex
from veilsum._terms import Terms
from veilsum.errors import Error, QueryError, RefusedError

if TYPE_CHECKING:
    from veilsum._sql.statement import Statement

_Result = TypeVar("_Result")


class Session:
    """What `run`, `Analyst.query`, `connect` and the console all ask through. Threads may share one.

    SQL never reaches the network or loads an extension. With `reads_files`, it may name a table's file in `FROM`.
    """

    def __init__(
        self,
        core: Callable[[], _native.Core],
        folder: str | None,
        tables: Mapping[str, Data] | None,
        *,
        reads_files: bool,
    ) -> None:
        self._core, self._folder, self._reads_files = core, folder, reads_files
        if not isinstance(tables, Mapping | None) or not all(isinstance(name, str) and name for name in tables or {}):
            raise TypeError("tables gives each a name, as in tables={'prices': frame}")
        names = ["readings", *(name.lower() for name in tables or {})]
        if taken := next((name for name in names if names.count(name) > 1), None):
            raise problem(f"two tables are called {taken!r}", "give yours another name; SQL ignores letter case")
        self._tables = {name: own_table(data, name) for name, data in (tables or {}).items()}

    @classmethod
    def deployed(
        cls, folder: Path, tables: Mapping[str, Data] | None = None, *, retry_for: float = 3, reads_files: bool = False
    ) -> Session:
        """That of the analyst whose folder this is. It asks no server."""
        folder = os.path.abspath(folder)
        _native.check_folder(folder, True, retry_for)
        return cls(functools.partial(_native.Core.deployed, folder, retry_for), folder, tables, reads_files=reads_files)

    @property
    def schema(self) -> Schema:
        """The task, as of the last amendment that a query has met."""
        return schema(self._core().schema())

    def tables(self) -> dict[str, pa.Schema]:
        """The columns of each of the analyst's own tables."""
        return {name: table.schema for name, table in self._tables.items()}

    def views(self) -> dict[str, pa.Schema]:
        """The columns of each view that the folder now has."""
        return {name: load().schema for name, load in self._views().items()}

    def reads_readings(self, sql: str) -> bool:
        """Whether `sql` would be put to the servers. Otherwise it is free, and works while they are down."""
        return self._either(self._core(), sql, lambda _: True, lambda statement: statement.reads_readings())

    def columns(self, sql: str) -> pa.Schema:
        """Those that `query` would give, though intervals may follow. It spends nothing, and needs no server."""

        def in_core(core: _native.Core) -> pa.Schema:
            return quiet_table(core.columns(sql)).schema

        if described := self._described(sql):
            return described.schema
        return self._amended(lambda core: self._either(core, sql, in_core, lambda statement: statement.columns()))

    def query(self, sql: str, terms: Terms) -> pa.Table:
        """Answers one statement, or `EXPLAIN` of one. Its notes are only in the metadata."""
        asking = terms.asking(sql)
        if described := self._described(sql):
            return described

        def in_core(core: _native.Core) -> pa.Table:
            return quiet_table(core.ask(asking, terms.fresh, False)[0])

        return self._amended(lambda core: self._either(core, sql, in_core, lambda own: own.answer(terms)))

    def would_seal(self, sql: str, terms: Terms) -> str | None:
        """In words, the rounds in which the statement would have later changes held, if there are new ones."""

        def of_sql(text: str) -> str | None:
            return self._core().would_seal(terms.asking(text))

        def around_core(statement: Statement) -> str | None:
            return statement.would_seal(terms, of_sql)

        return self._amended(lambda core: self._either(core, sql, lambda _: of_sql(sql), around_core))

    def _described(self, sql: str) -> pa.Table | None:
        answer = self._core().described(sql) if "desc" in sql.lower() else None
        return answer and quiet_table(answer)

    def _views(self) -> dict[str, Callable[[], pa.Table]]:
        folder = self._folder
        if folder is None:
            return {}
        return {name: functools.partial(_view, folder, name) for name in _native.view_names(folder)}

    def _amended(self, ask: Callable[[_native.Core], _Result]) -> _Result:
        """Asks again after a refusal, if the task has been amended: the SQL may name or join to what that added."""
        core = latest = self._core()
        try:
            return ask(core)
        except (QueryError, RefusedError) as refusal:
            if isinstance(refusal, QueryError) or refusal.reason == "amended":
                # A slip in the SQL is reported as such, even if no server is up.
                with suppress(Error):
                    latest = core.updated()
            if latest.schema()["version"] == core.schema()["version"]:
                raise
        return ask(latest)

    def _either(
        self,
        core: _native.Core,
        sql: str,
        in_core: Callable[[_native.Core], _Result],
        around_core: Callable[[Statement], _Result],
    ) -> _Result:
        """The core takes a statement whole if it can, so that it gives what the command does."""
        if (refusal := _refusal(core, sql)) is None:
            return in_core(core)
        try:
            with closing(self._statement(sql, core)) as statement:
                return around_core(statement)
        except RecursionError:
            raise too_complex() from None
        except UnanswerableError as error:
            # The core knows the task better, unless it could not read the statement or only says to try this way.
            is_unread = NOT_VALID in str(refusal) and NOT_VALID not in str(error)
            raise (QueryError(str(error)) if is_unread or OUTER_SQL_HINT in str(refusal) else refusal) from None

    def _statement(self, sql: str, core: _native.Core) -> Statement:
        # DuckDB takes longer to load than most queries take.
        from veilsum._sql.statement import Statement

        own = {name: functools.partial(self._tables.__getitem__, name) for name in self._tables}
        return Statement(sql, core, self._views() | own, reads_files=self._reads_files)


def _view(folder: str, name: str) -> pa.Table:
    return quiet_table(_native.read_view(folder, name))


def _refusal(core: _native.Core, sql: str) -> QueryError | None:
    try:
        core.columns(sql)
    except QueryError as refusal:
        return refusal
    return None
