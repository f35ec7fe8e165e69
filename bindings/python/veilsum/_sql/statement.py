"""One statement in DuckDB's SQL, from its text to its answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from veilsum import _native
from veilsum._answers import annotated
from veilsum._schema import Schema, schema
from veilsum._sql import intervals, requests
from veilsum._sql.blocks import Block, Cutter
from veilsum._sql.database import Workspace, without_explain
from veilsum._sql.names import Names
from veilsum._sql.refusals import past_limit
from veilsum._sql.tree import READINGS, Node
from veilsum._terms import Terms

_MAX_ROWS = 1 << 24

_FREE = {"item": ["requests"], "value": [0], "meaning": ["the statement asks the servers nothing, so it is free"]}


class Statement:
    """Parsed, with its tables found. Each is put to one use."""

    def __init__(
        self, sql: str, core: _native.Core, tables: Mapping[str, Callable[[], pa.Table]], *, reads_files: bool
    ) -> None:
        self._core, self._schema = core, schema(core.schema())
        self._workspace = Workspace(self._schema.zone)
        self._names = Names(self._workspace, tables, reads_files)
        sql, self._is_explain = without_explain(sql)
        self._workspace.unreadable(READINGS, _columns(self._schema))
        self._query = self._names.resolved(self._workspace.parse(sql), {})

    def close(self) -> None:
        self._workspace.close()

    def reads_readings(self) -> bool:
        is_description = self._query.get("from_table", {}).get("show_type") == "DESCRIBE"
        return READINGS in self._workspace.tables_of(self._query) and not is_description

    def columns(self) -> pa.Schema:
        """Without the ends of any intervals."""
        columns = self._fetch(self._query, 0, self._column_names()).schema
        return pa.table(_FREE).schema if self._is_explain else columns

    def answer(self, terms: Terms) -> pa.Table:
        names, notes = self._column_names(), list(self._names.notes)
        query, stages = self._cut()
        if self._is_explain:
            request = self._request(stages[:1], terms)
            figures = request.explain()
            if len(stages) > 1:
                request.notes.append(f"this is the first of {len(stages)} requests, as the others depend on its answer")
            return annotated(pa.table(_FREE) if figures is None else figures, dict.fromkeys(request.notes), {})

        noisy = []
        for stage in stages:
            noisy += (request := self._request([stage], terms)).answer()
            notes += request.notes
        rows = self._fetch(query, _MAX_ROWS + 1, names)
        if len(rows) > _MAX_ROWS:
            raise past_limit(f"the result has more than {_MAX_ROWS:,} rows", "add a LIMIT, or group by less")
        if stages and (self._schema.min_streams or 0) > 1:
            notes.append("what the rest of the statement works out from the totals leaves the hidden ones out")
        return intervals.attached(
            self._workspace, query, rows, list(dict.fromkeys(notes)), noisy, self._names.intervals
        )

    def would_seal(self, terms: Terms, of_sql: Callable[[str], str | None]) -> str | None:
        """What `of_sql` says of the first request."""
        self._column_names()
        return None if self._is_explain else self._request(self._cut()[1][:1], terms).send(of_sql)

    def _column_names(self) -> list[str]:
        """DuckDB refuses here whatever is wrong with the statement as it was written."""
        return [name for name, _ in self._workspace.describe(self._query)]

    def _cut(self) -> tuple[Node, list[list[Block]]]:
        cutter = Cutter(self._workspace, "NULL" if self._schema.min_streams else "0")
        return cutter.whole(self._query), requests.stages(self._workspace, cutter.blocks, self._schema)

    def _request(self, stages: Sequence[Sequence[Block]], terms: Terms) -> requests.Request:
        blocks = [block for stage in stages for block in stage]
        return requests.Request(self._workspace, blocks, self._core, self._schema, terms)

    def _fetch(self, query: Node, limit: int, names: list[str]) -> pa.Table:
        return pa.Table.from_arrays([_usual(own) for own in self._workspace.fetch(query, limit).columns], names)


def _columns(task: Schema) -> list[tuple[str, str]]:
    def kind(own: pa.DataType) -> str:
        if isinstance(own, pa.Decimal128Type):
            return f"DECIMAL({own.precision}, {own.scale})"
        return {pa.string(): "VARCHAR", pa.bool_(): "BOOLEAN", pa.int64(): "BIGINT"}.get(own, "TIMESTAMPTZ")

    return [(column.name, kind(column.type)) for column in task.columns]


def _usual(column: pa.ChunkedArray[Any]) -> pa.ChunkedArray[Any]:
    """With the types of the core's answers: whole numbers are int64 unless they outgrow it."""
    kind = column.type
    if isinstance(kind, pa.DictionaryType) or pa.types.is_null(kind):
        return column.cast(pa.string())
    if pa.types.is_integer(kind) or isinstance(kind, pa.Decimal128Type) and kind.scale == 0:
        try:
            return column.cast(pa.int64())
        except pa.ArrowInvalid:
            return column
    return column
