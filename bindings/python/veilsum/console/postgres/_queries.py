"""Where a query goes: to the catalogue, or to the session, and never to the servers when that would spend budget."""

from __future__ import annotations

from collections.abc import Callable

import pyarrow as pa

from veilsum._session import Session
from veilsum._terms import Terms
from veilsum.console.postgres._catalog import Catalog
from veilsum.console.postgres._dialect import translated
from veilsum.console.postgres._problems import Problem
from veilsum.console.postgres._rounding import with_exact_rounding
from veilsum.console.postgres._settings import Settings
from veilsum.console.postgres._syntax import Node, column_names, printed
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
            return _named(rows, statement, lambda _: True)
        sql = printed(translated(with_exact_rounding(statement), settings)).strip()
        if self._session.schema.is_noisy and self._session.reads_readings(sql):
            cause = "in dp mode this port reads only views, so that a dashboard's refresh never spends budget"
            fix = 'add a view with `veilsum view add ANALYST NAME --sql "SELECT ..."`, refresh it, and select from NAME'
            raise Problem("42501", cause, fix)
        return _named(
            ask(sql), statement, lambda item: printed(translated(with_exact_rounding(item), settings)) != printed(item)
        )


def _named(rows: pa.Table, statement: list[Node], is_rewritten: Callable[[list[Node]], bool]) -> pa.Table:
    names = column_names(statement, rows.column_names, is_rewritten)
    return rows.rename_columns(names).replace_schema_metadata(rows.schema.metadata)
