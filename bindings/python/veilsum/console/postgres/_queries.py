"""Where a query goes: to the catalogue, or to the session, and never to the servers when that would spend budget."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pyarrow as pa

from veilsum._session import Session
from veilsum._terms import Terms
from veilsum.console.postgres._catalog import Catalog
from veilsum.console.postgres._dialect import translated, without_readings
from veilsum.console.postgres._problems import Problem
from veilsum.console.postgres._settings import Settings
from veilsum.console.postgres._syntax import Node, at, column_name, printed, select_list
from veilsum.console.postgres._types import Type, type_of


class Queries:
    """All of a port's connections share one."""

    def __init__(self, session: Session, request: str | int | None) -> None:
        self._session, self._terms = session, Terms(request=request)
        self.zone = session.schema.zone
        self._catalog = Catalog(session)

    def column_types(self) -> dict[str, Type]:
        """By name in lower case, over all tables. Those of `readings` prevail."""
        schemas = [*self._session.tables().values(), *self._session.views().values(), self._session.schema.readings]
        return {column.name.lower(): type_of(column.type) for schema in schemas for column in schema}

    def columns(self, statement: list[Node], settings: Settings) -> pa.Schema:
        return self._answer(
            statement, settings, lambda sql: pa.Table.from_batches([], self._session.columns(sql))
        ).schema

    def rows(self, statement: list[Node], settings: Settings) -> pa.Table:
        return self._answer(statement, settings, lambda sql: self._session.query(sql, self._terms))

    def _answer(self, statement: list[Node], settings: Settings, ask: Callable[[str], pa.Table]) -> pa.Table:
        if (rows := self._catalog.answer(statement, settings)) is not None:
            return _named(rows, select_list(statement), lambda _: True)
        schema = self._session.schema
        probe = None if schema.is_noisy else without_readings(statement, schema.readings)
        sql = printed(translated(probe or statement, settings)).strip()
        if schema.is_noisy and self._session.reads_readings(sql):
            cause = "in dp mode this port reads only views, so that a dashboard's refresh never spends budget"
            fix = 'add a view with `veilsum view add ANALYST NAME --sql "SELECT ..."`, refresh it, and select from NAME'
            raise Problem("42501", cause, fix)
        return _named(
            ask(sql), select_list(statement), lambda item: printed(translated(item, settings)) != printed(item)
        )


def _named(rows: pa.Table, items: Sequence[list[Node]], is_translated: Callable[[list[Node]], bool]) -> pa.Table:
    """DuckDB names a column after its SQL, and would show a translation that nobody typed."""
    if len(items) != rows.num_columns or any(not item or at(item, len(item) - 1).key == "*" for item in items):
        return rows
    given = zip(items, rows.column_names, strict=True)
    names = [column_name(item, name) if is_translated(item) else name for item, name in given]
    return rows.rename_columns(names).replace_schema_metadata(rows.schema.metadata)
