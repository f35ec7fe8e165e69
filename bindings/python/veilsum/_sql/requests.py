"""Blocks as requests to the servers, which protect all the totals of one request together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import pyarrow as pa

from veilsum import _native
from veilsum._answers import notes_of, quiet_table
from veilsum._schema import Schema
from veilsum._sql.blocks import Block
from veilsum._sql.database import Workspace
from veilsum._sql.intervals import Noisy
from veilsum._sql.literals import DOUBLE_DIGITS, TRUE_DIGITS, TooCoarseError
from veilsum._sql.parts import Part, Parts
from veilsum._sql.refusals import OUTER_SQL_HINT, past_limit, too_complex, transforms_values
from veilsum._terms import Terms
from veilsum.errors import QueryError

_Reply = TypeVar("_Reply")

# The digits that a computed factor has in one total, until every total fits 64 bits.
_DIGITS = [DOUBLE_DIGITS, TRUE_DIGITS, 9, 7, 6, 5, 4]

# How the core says that a total would not fit, which it does before it asks.
_OVERFLOWS = ["could overflow", "fit 64 bits"]


def stages(workspace: Workspace, blocks: Sequence[Block], schema: Schema) -> list[list[Block]]:
    """The blocks of each request. There is one, unless some choose their rows or factors by others' answers."""
    numbers: dict[str, int] = {}
    for block in blocks:
        needs = {name for own in block.inputs() for name in workspace.tables_of(own)} & numbers.keys()
        numbers[block.name] = max((numbers[name] + 1 for name in needs), default=0)
    found = [[own for own in blocks if numbers[own.name] == number] for number in sorted(set(numbers.values()))]
    with_totals = [stage for stage in found if any(map(_has_totals, stage))]
    if schema.is_noisy and len(found) > 1 or (schema.min_streams or 0) > 1 and len(with_totals) > 1:
        raise past_limit(
            "an aggregate's rows or factors depend on another's answer, and the servers must protect all of a "
            "statement's totals at once",
            "group both by the same keys and join the results; or run the inner query first, and pass it in",
        )
    return found


class Request:
    """That of some blocks, whose inputs have all been answered."""

    def __init__(
        self, workspace: Workspace, blocks: Sequence[Block], core: _native.Core, schema: Schema, terms: Terms
    ) -> None:
        self._core, self._terms = core, terms
        self._blocks = [Parts(workspace, block, core, schema, terms) for block in blocks]
        self._has_lookups = any(block.cases for block in self._blocks)
        self._parts: list[list[Part]] = []
        self._selects: list[str] = []
        self.notes: list[str] = []

    def answer(self) -> list[Noisy]:
        """Fills the blocks' tables. Returns the noisy aggregates."""
        tables = self.send(self._ask) or []
        answers = dict(zip(self._selects, tables, strict=True))
        return [
            own for block, parts in zip(self._blocks, self._parts, strict=True) for own in block.fill(parts, answers)
        ]

    def explain(self) -> pa.Table | None:
        return self.send(lambda sql: self._ask(f"EXPLAIN {sql}")[0])

    def send(self, call: Callable[[str], _Reply]) -> _Reply | None:
        """Makes `call` with the request's SQL, if it has any."""
        overflows: dict[str, QueryError] = {}
        for digits in _DIGITS:
            try:
                self._parts = [block.parts(digits) for block in self._blocks]
            except TooCoarseError:
                continue
            self._selects = list(dict.fromkeys(part.sql for parts in self._parts for part in parts if part.sql))
            if (sql := ";\n".join(self._selects)) in overflows:
                continue
            try:
                reply = call(sql) if sql else None
            except QueryError as error:
                if not any(own in str(error) for own in _OVERFLOWS):
                    raise self._reworded(error) from None
                overflows[sql] = error
                continue
            if any(block.is_rounded() for block in self._blocks):
                self.notes.append(f"factors are rounded to {digits} digits of the largest, so that totals fit 64 bits")
            return reply
        raise next(iter(overflows.values()))

    def _ask(self, sql: str) -> list[pa.Table]:
        # A lookup has no entry for a category that came after it was made.
        answers = self._core.ask(self._terms.asking(sql), self._terms.fresh, self._has_lookups)
        tables = [quiet_table(own) for own in answers]
        self.notes += [note for table in tables for note in notes_of(table)]
        return tables

    def _reworded(self, error: QueryError) -> QueryError:
        if OUTER_SQL_HINT in str(error):
            return transforms_values("what the query does to a measure")
        if str(error) == str(too_complex()) and self._has_lookups:
            cause = "the joined tables and expressions change too often to be sent to the servers"
            return past_limit(cause, "narrow WHERE, use fewer aggregates, or aggregate readings in a CTE and join that")
        return error


def _has_totals(block: Block) -> bool:
    """The others only tell which groups have enough streams, as any answer does."""
    return any(own["function_name"] not in {"min", "max"} for own in block.aggregates)
