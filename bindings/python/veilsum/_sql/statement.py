"""One statement in DuckDB's SQL, from its text to its answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from veilsum import _native
from veilsum._answers import annotated, notes_of, quiet_table
from veilsum._schema import Schema, schema
from veilsum._sql import intervals, tree
from veilsum._sql.blocks import Block, Cutter
from veilsum._sql.database import Workspace, without_explain
from veilsum._sql.literals import DOUBLE_DIGITS
from veilsum._sql.names import Names
from veilsum._sql.parts import Part, Parts
from veilsum._sql.refusals import OUTER_SQL_HINT, refusal, too_complex, transforms_values
from veilsum._sql.tree import READINGS, Node
from veilsum._terms import Terms
from veilsum.errors import QueryError, UnavailableError

_MAX_ROWS = 1 << 24

# The digits of computed factors, until every total fits 64 bits. The first two only drop a double's own error.
_DIGITS = [DOUBLE_DIGITS, 12, 9, 7, 6, 5, 4]

# How the core says that a total would not fit, which it does before it asks.
_OVERFLOWS = ["could overflow", "fit 64 bits"]


class Statement:
    """Parsed, with its tables found. Nothing is asked until `answer`."""

    def __init__(
        self, sql: str, core: _native.Core, tables: Mapping[str, Callable[[], pa.Table]], *, reads_files: bool
    ) -> None:
        self._core, self._schema = core, schema(core.schema())
        self._workspace = Workspace(self._schema.zone)
        self._names = Names(self._workspace, tables, reads_files)
        sql, self._is_explain = without_explain(sql)
        self._query = self._names.resolved(self._workspace.parse(sql), {})
        self._workspace.unreadable(READINGS, _columns(self._schema))
        self._notes: list[str] = []

    def close(self) -> None:
        self._workspace.close()

    def names_readings(self) -> bool:
        return READINGS in self._workspace.tables_of(self._query)

    def reads_readings(self) -> bool:
        return (
            self.names_readings()
            and not self._is_empty()
            and self._query.get("from_table", {}).get("type") != "SHOW_REF"
        )

    def columns(self) -> pa.Schema:
        """Without the ends of any intervals."""
        return (_explanation([]) if self._is_explain else self._fetch(self._query, 0)).schema

    def answer(self, terms: Terms) -> pa.Table:
        described = self._workspace.describe(self._query)
        if self._is_empty() and not self._is_explain:
            return annotated(self._fetch(self._query, 0), [], {})
        hides = self._schema.min_streams is not None
        cutter = Cutter(self._workspace, "NULL" if hides else "0")
        query = cutter.whole(self._query)
        stages = self._stages(cutter.blocks)
        if self._is_explain:
            return self._explain(stages, terms)

        traced = intervals.passed_through(self._workspace, query, cutter.blocks) if self._schema.is_noisy else []
        noisy = []
        for stage in stages:
            blocks = [Parts(self._workspace, block, self._core, self._schema, terms) for block in stage]
            parts, answers = self._ask(blocks, terms, "")
            noisy += [own for block, its in zip(blocks, parts, strict=True) for own in block.fill(its, answers)]
        rows = self._fetch(query, _MAX_ROWS + 1).rename_columns([name for name, _ in described])
        if len(rows) > _MAX_ROWS:
            raise refusal(f"the result has more than {_MAX_ROWS:,} rows", "add a LIMIT, or group by less")
        if stages and (self._schema.min_streams or 0) > 1:
            self._notes.append("what the rest of the statement works out from the totals leaves the hidden ones out")
        return self._with_intervals(rows, traced, noisy)

    def _is_empty(self) -> bool:
        """Tools ask for a table's columns with `LIMIT 0` or `WHERE 1 = 0`."""
        query, limit = self._query, tree.modifier(self._query, "LIMIT")
        if limit and limit["limit"] and tree.position(limit["limit"]) == -1:
            return True
        where = query.get("where_clause")
        if not where or any(tree.is_column(own) or tree.is_query(own) for own in tree.walk(where)):
            return False
        is_plain = all(own["class"] in {"STAR", "COLUMN_REF", "CONSTANT"} for own in query["select_list"])
        is_plain = is_plain and not query["group_sets"] and not query["having"]
        return is_plain and not len(self._workspace.fetch(tree.select([where], None, [where]), 1))

    def _stages(self, blocks: Sequence[Block]) -> list[list[Block]]:
        """The blocks of each request. There is one, unless some choose their rows or factors by others' answers."""
        stages: dict[str, int] = {}
        for block in blocks:
            needs = {name for own in block.inputs() for name in self._workspace.tables_of(own)} & stages.keys()
            stages[block.name] = max((stages[name] + 1 for name in needs), default=0)
        staged = [[own for own in blocks if stages[own.name] == stage] for stage in sorted(set(stages.values()))]
        with_totals = [stage for stage in staged if any(_has_totals(block) for block in stage)]
        if self._schema.is_noisy and len(staged) > 1 or (self._schema.min_streams or 0) > 1 and len(with_totals) > 1:
            raise refusal(
                "an aggregate's rows or factors depend on another's answer, and the servers must protect all of a "
                "statement's totals at once",
                "group both by the same keys and join the results; or run the inner query first, and pass it in",
            )
        return staged

    def _ask(self, blocks: Sequence[Parts], terms: Terms, prefix: str) -> tuple[list[list[Part]], dict[str, pa.Table]]:
        """Each block's parts, and the answer to each by its SQL."""
        tried: dict[str, QueryError] = {}
        for digits in _DIGITS:
            parts = [block.parts(digits) for block in blocks]
            selects = list(dict.fromkeys(part.sql for own in parts for part in own if part.sql))
            if (sql := ";\n".join(selects)) in tried:
                continue
            try:
                answers = (
                    [quiet_table(own) for own in self._core.ask(terms.asking(prefix + sql), terms.fresh)] if sql else []
                )
            except QueryError as error:
                if not any(own in str(error) for own in _OVERFLOWS):
                    raise _reworded(error, blocks) from None
                tried[sql] = error
                continue
            # A lookup has no entry for a category that came after it was made.
            if (
                any(block.cases for block in blocks)
                and self._core.updated().schema()["version"] != self._schema.version
            ):
                raise UnavailableError("the task was amended during the query\n  fix: ask again", "amended")
            self._notes += [note for answer in answers for note in notes_of(answer)]
            if digits < _DIGITS[1]:
                self._notes.append(f"factors are rounded to {digits} digits of the largest, so that totals fit 64 bits")
            return parts, dict(zip(selects, answers, strict=False))
        raise next(iter(tried.values()))

    def _explain(self, stages: Sequence[Sequence[Block]], terms: Terms) -> pa.Table:
        blocks = [Parts(self._workspace, own, self._core, self._schema, terms) for stage in stages[:1] for own in stage]
        answers = self._ask(blocks, terms, "EXPLAIN ")[1].values()
        if len(stages) > 1:
            self._notes.append(f"this is the first of {len(stages)} requests, as the others depend on its answer")
        free = _explanation([("requests", "0", "the statement asks the servers nothing, so it is free")])
        return annotated(next(iter(answers), free), dict.fromkeys(self._notes), {})

    def _fetch(self, query: Node, limit: int) -> pa.Table:
        rows, names = self._workspace.fetch(query, limit), [name for name, _ in self._workspace.describe(query)]
        return pa.Table.from_arrays([_usual(column) for column in rows.columns], names)

    def _with_intervals(self, rows: pa.Table, traced: Sequence[int], noisy: Sequence[pa.Table]) -> pa.Table:
        names, columns, found = list(rows.column_names), list(rows.columns), {}
        for name, (low, high) in self._names.intervals.items():
            if {name, low, high} <= set(names):
                found[names.index(name)] = [names.index(low), names.index(high)]
        for place in traced:
            if ends := intervals.ends_of(columns[place], noisy):
                found[place] = [len(names), len(names) + 1]
                columns += ends
                for end in [f"{names[place]}_low", f"{names[place]}_high"]:
                    names.append(
                        next(own for count in range(len(names) + 1) if (own := end + "_" * count) not in names)
                    )
        numbers = [place for place, own in enumerate(rows.schema.types) if _is_number(own)]
        lacking = [
            f"`{names[place]}`" for place in numbers if all(place not in [own, *ends] for own, ends in found.items())
        ]
        if lacking and noisy:
            self._notes.append(
                f"no interval is given for {', '.join(lacking)}: only an aggregate that comes out unchanged keeps its "
                "own, and whatever is worked out from one is noisy too"
            )
        return annotated(pa.Table.from_arrays(columns, names), dict.fromkeys([*self._names.notes, *self._notes]), found)


def _columns(task: Schema) -> list[tuple[str, str]]:
    def kind(own: pa.DataType) -> str:
        if isinstance(own, pa.Decimal128Type):
            return f"DECIMAL({own.precision}, {own.scale})"
        return {pa.string(): "VARCHAR", pa.bool_(): "BOOLEAN", pa.int64(): "BIGINT"}.get(own, "TIMESTAMPTZ")

    return [(column.name, kind(column.type)) for column in task.columns]


def _has_totals(block: Block) -> bool:
    """The others only tell which groups have enough streams, as any answer does."""
    return any(own["function_name"] not in {"min", "max"} for own in block.aggregates)


def _reworded(error: QueryError, blocks: Sequence[Parts]) -> Exception:
    if OUTER_SQL_HINT in str(error):
        return transforms_values("what the query does to a measure inside an aggregate")
    if str(error) == str(too_complex()) and any(block.cases for block in blocks):
        cause = "the joined tables and expressions change too often to be sent to the servers"
        return refusal(cause, "narrow WHERE, use fewer aggregates, or aggregate readings in a CTE and join its result")
    return error


def _explanation(lines: Sequence[tuple[str, str, str]]) -> pa.Table:
    names = ["item", "value", "meaning"]
    return pa.table({name: pa.array([own[place] for own in lines], pa.string()) for place, name in enumerate(names)})


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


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
