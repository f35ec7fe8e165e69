"""A block as core `SELECT`s, one for each grouping set, and their answers as the block's table.

Each asks for exactly the grouping that was written, since a finer one would hide more or add more noise. The core
groups by attributes, by time and by dimensions apart. A key that mixes those, or that a join gives several values for
one reading, is *spread*: each of its values gets aggregates of its own, under a `FILTER`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilsum import _native
from veilsum._answers import intervals_of, quiet_table
from veilsum._schema import Schema
from veilsum._sql import lookups, tree
from veilsum._sql.aggregates import Aggregate
from veilsum._sql.blocks import SET, Block
from veilsum._sql.cases import Cases, Outcomes
from veilsum._sql.core_sql import CoreSql
from veilsum._sql.database import Workspace
from veilsum._sql.intervals import Noisy
from veilsum._sql.lookups import Codes
from veilsum._sql.refusals import past_limit, single_rows
from veilsum._sql.rows import AGGREGATE_FIRST
from veilsum._sql.tree import Node
from veilsum._terms import Terms

# The most values of a block's spread keys, times the rows that a join gives one reading in one group.
_MAX_SPREAD = 500

# Half of what the core takes in one `SELECT`. More slices go into further ones.
_MAX_TOKENS = 2048


@dataclass(frozen=True)
class _Slice:
    """One value of the spread keys, with each one's code. Each layer of its matches has a case at most once."""

    codes: Mapping[int, int]
    layers: Sequence[Codes]


@dataclass(frozen=True)
class Part:
    """A core `SELECT`. It has the `keys`, and then for each slice the aggregates, and a count if it `has_counts`."""

    sql: str | None
    grouping_set: int
    keys: Sequence[int]
    slices: Sequence[_Slice]
    has_counts: bool


class Parts:
    """Those of one block."""

    def __init__(self, workspace: Workspace, block: Block, core: _native.Core, schema: Schema, terms: Terms) -> None:
        self._block, self._workspace, self._core, self._schema, self._terms = block, workspace, core, schema, terms
        self._sql, self._outcomes = CoreSql(workspace, block.rows, core, schema), Outcomes()
        # Those that the core takes, each with its side.
        self._conditions: list[tuple[str, str | None]] = []
        rest = [own for own in block.conditions if not self._push(own)]
        # Each one's text, or else its outcome.
        self._keys = [self._key(own) for own in block.keys]
        self._aggregates = [
            Aggregate(call, label, self._sql, self._outcomes, schema)
            for call, label in zip(block.aggregates, block.labels, strict=True)
        ]
        self.cases: Cases | None = None
        if (outcomes := self._outcomes.expressions) or rest or len(block.rows.tables) > 1:
            self.cases = Cases(workspace, self._sql, block.rows, self._groups, conditions=rest, outcomes=outcomes)

    def parts(self, digits: int) -> list[Part]:
        """With computed factors rounded to so many digits."""
        conditions = [text for text, _ in self._conditions]
        if self.cases:
            conditions += self.cases.bounds + self.cases.conditions()
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        return [part for place in range(len(self._block.sets)) for part in self._of_set(place, where, digits)]

    def is_rounded(self) -> bool:
        return any(own.is_rounded for own in self._aggregates)

    def fill(self, parts: Sequence[Part], answers: Mapping[str, pa.Table]) -> list[Noisy]:
        """Makes the block's table. Returns its noisy aggregates."""
        selects, noisy = [], []
        for part in parts:
            answer = pa.table({"one": [1]}) if part.sql is None else answers[part.sql]
            for place, ends in intervals_of(answer).items():
                column = self._block.aggregate_name((place - len(part.keys)) % len(self._aggregates))
                noisy.append(Noisy((self._block.name, column), answer.select([place, *ends])))
            slices = [self._rows(part, number, answer) for number in range(len(part.slices))]
            rows = pa.concat_tables(slices, promote_options="permissive")
            self._workspace.register(name := self._workspace.new_name("answer"), rows)
            items = (
                f"{tree.quoted(own) if own in rows.column_names else 'NULL'}::{kind} AS {tree.quoted(own)}"
                for own, kind in self._block.columns()
            )
            selects.append(f"SELECT {', '.join(items)} FROM {tree.quoted(name)}")
        self._workspace.view(self._block.name, " UNION ALL ".join(selects))
        return noisy

    def _push(self, condition: Node) -> bool:
        """Whether the core takes it. It takes any that tests a measure, or says why not."""
        if self._sql.is_secret(condition):
            self._conditions.append((self._secret(condition, "WHERE"), None))
            return True
        key = self._sql.key(condition) if self._block.rows.uses(condition) else None
        self._conditions += [key[:2]] if key else []
        return key is not None

    def _key(self, key: Node) -> str | int:
        if self._sql.is_secret(key):
            return self._secret(key, "GROUP BY")
        found = self._sql.key(key)
        return found[0] if found else self._outcomes.number(key)

    def _secret(self, expression: Node, clause: str) -> str:
        if (text := self._sql.plain(expression)) is None:
            fix = "use attributes and time, or compare the measure with its bucket edges; HAVING can test aggregates"
            raise single_rows(f"this use of a measure or of `stream` in {clause}", fix)
        return text

    def _groups(self, side: str, variables: Sequence[str]) -> tuple[pa.Table, Sequence[tuple[int, int]] | None]:
        conditions = " AND ".join(text for text, own in self._conditions if own == side) or "TRUE"
        items = ", ".join(f'{own} AS "{place}"' for place, own in enumerate(variables))
        sql = f"SELECT {items} FROM readings WHERE {conditions}{_group_by(len(variables))}"
        answer, times = self._core.groups(
            Terms(self._terms.request, self._terms.epsilon, self._terms.error).asking(sql)
        )
        return quiet_table(answer), times

    def _of_set(self, place: int, where: str, digits: int) -> Iterator[Part]:
        cases, members = self.cases, self._block.sets[place]
        outcomes = {key: own for key, own in enumerate(self._keys) if key in members and isinstance(own, int)}
        spread = {key: own for key, own in outcomes.items() if cases and cases.side_of(own) is None}
        keys = [key for key in members if key not in spread]
        slices = _slices(cases, spread) if cases else [_Slice({}, [])]
        filters = [cases.filter(own.layers[0]) if cases else [] for own in slices]
        # Only a count tells whether a group has any row under a filter. In dp mode every group has one.
        has_counts = bool(members) and (any(filters) or not keys) and not self._schema.is_noisy

        key_items, slice_items = [self._key_item(key) for key in keys], []
        for number, (own, conditions) in enumerate(zip(slices, filters, strict=True)):
            suffix, items = f" in group {number + 1}" if spread else "", []
            for aggregate, kind in zip(self._aggregates, self._block.types[len(self._keys) :], strict=True):
                text = aggregate.text_over(cases, own.layers, conditions, digits) if cases else aggregate.text()
                items.append(_item(text, kind if aggregate.picked is None else "", aggregate.label + suffix))
            count = f"count(*) FILTER (WHERE {' AND '.join(conditions) or 'TRUE'})"
            slice_items.append(items + [_item(count, "", "rows" + suffix)] * has_counts)
        at_once = max(_MAX_TOKENS // max(_tokens(" ".join(own)) + 1 for own in slice_items), 1) if spread else 1
        for first in range(0, len(slices), at_once):
            items = key_items + [item for own in slice_items[first : first + at_once] for item in own]
            sql = f"SELECT {', '.join(items)} FROM readings{where}{_group_by(len(keys))}" if items else None
            yield Part(sql, place, keys, slices[first : first + at_once], has_counts)

    def _key_item(self, place: int) -> str:
        key, name = self._keys[place], f"key {place + 1}"
        if self.cases and isinstance(key, int):
            return _item(self.cases.expression(key, self.cases.matches, str), "", name)
        return _item(str(key), self._block.types[place], name)

    def _rows(self, part: Part, number: int, answer: pa.Table) -> pa.Table:
        """Those of one slice."""
        width = len(self._aggregates) + part.has_counts
        own = answer.columns[len(part.keys) + number * width :][:width]
        keys: dict[int, Any] = {key: pa.repeat(code, len(answer)) for key, code in part.slices[number].codes.items()}
        keys |= zip(part.keys, answer.columns, strict=False)
        columns = {self._block.key_name(key): self._decoded(self._keys[key], values) for key, values in keys.items()}
        for place, aggregate in enumerate(self._aggregates):
            columns[self._block.aggregate_name(place)] = self._decoded(aggregate.picked, own[place])
        rows = pa.table({**columns, SET: pa.repeat(part.grouping_set, len(answer))})
        return rows.filter(pc.greater(own[-1], pa.scalar(0))) if part.has_counts else rows

    def _decoded(self, outcome: str | int | None, values: pa.ChunkedArray[Any]) -> pa.ChunkedArray[Any]:
        """The `values`, which are codes if there is an outcome."""
        if self.cases and isinstance(outcome, int):
            return self.cases.values(outcome).take(values.cast(pa.int64()))
        return values


def _item(text: str, kind: str, name: str) -> str:
    """The core would otherwise round a ratio to six decimals."""
    return f"{f'({text})::double' if kind in {'DOUBLE', 'FLOAT'} else text} AS {tree.quoted(name)}"


def _tokens(sql: str) -> int:
    """At least those that the core counts, which leaves out the lists of a lookup."""
    return len(re.findall(r"[A-Za-z_]+|[^\w\s,.]", re.sub(r"\[[^\[\]]*\]", "[]", sql)))


def _group_by(keys: int) -> str:
    return " GROUP BY " + ", ".join(str(place + 1) for place in range(keys)) if keys else ""


def _slices(cases: Cases, spread: Mapping[int, int]) -> list[_Slice]:
    """`spread` has each such key's outcome."""
    count = len(cases.matches)
    groups = lookups.numbered([cases.codes[own] for own in spread.values()], count)
    pairs = lookups.numbered([groups, cases.case_of], count)
    # By their outcomes too, so that the same statement always gives the same request.
    order = np.lexsort([*cases.codes, pairs])
    layers = np.empty(count, np.int64)
    layers[order] = np.arange(count) - np.searchsorted(pairs[order], pairs[order])
    if lookups.numbered([groups, layers], count).max(initial=0) >= _MAX_SPREAD:
        cause = f"more than {_MAX_SPREAD} of the query's groups mix attributes and time, or share readings"
        raise past_limit(cause, f"group by attributes and by time apart; or {AGGREGATE_FIRST}")
    slices = []
    for group in range(groups.max(initial=0) + 1):
        matches = np.flatnonzero(groups == group)
        codes = {key: int(cases.codes[own][matches[0]]) for key, own in spread.items()}
        depth = layers[matches].max(initial=0) + 1
        slices.append(_Slice(codes, [matches[layers[matches] == own] for own in range(depth)]))
    return slices
