"""A block's joins and expressions, evaluated by DuckDB for everything public that a reading could have.

The largest parts of them that the core can evaluate are the *variables*. A *case* is one possible value of all the
variables, and a *match* is a row that the joins and conditions give for a case. No secret takes part.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilsum._sql import lookups, tree
from veilsum._sql.core_sql import CoreSql
from veilsum._sql.database import Workspace
from veilsum._sql.literals import literal
from veilsum._sql.lookups import Codes, Variable
from veilsum._sql.refusals import past_limit, single_rows
from veilsum._sql.rows import AGGREGATE_FIRST, Rows
from veilsum._sql.tree import READING, READINGS, Node

MAX_CASES = 1 << 22

# Given a side and its variables: their possible values, and the times that those are limited to, if any.
Groups: TypeAlias = Callable[[str, Sequence[str]], tuple[pa.Table, Sequence[tuple[int, int]] | None]]

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


class Outcomes:
    """Expressions for DuckDB to evaluate, each with a number."""

    def __init__(self) -> None:
        self.expressions: list[Node] = []
        self._numbers: dict[str, int] = {}

    def number(self, expression: Node) -> int:
        number = self._numbers.setdefault(tree.fingerprint(expression), len(self._numbers))
        self.expressions[number : number + 1] = [expression]
        return number


class Cases:
    """The matches of some rows under `conditions`, with the values of the `outcomes` in each."""

    def __init__(
        self,
        workspace: Workspace,
        core_sql: CoreSql,
        rows: Rows,
        groups: Groups,
        *,
        conditions: Sequence[Node],
        outcomes: Sequence[Node],
    ) -> None:
        self._workspace, self._core_sql, self._rows = workspace, core_sql, rows
        # By side and by text, each variable's column and expression.
        self._found: dict[str, dict[str, tuple[str, Node]]] = {}
        # What the core must add to `WHERE`, so that it selects no reading outside the cases.
        self.bounds: list[str] = []
        self._variables: dict[str, list[Variable]] = {}

        name = workspace.new_name("cases")
        source = tree.replaced(rows.source, lambda own: tree.table(name, READING) if _is_readings(own) else None)
        query = tree.select([tree.named(own, f"§{place}") for place, own in enumerate(outcomes)], source, conditions)
        query = tree.replaced(query, self._variable)
        self._list(name, groups)

        ranks = [workspace.template("dense_rank() OVER (ORDER BY $1)", own) for own in query["select_list"]]
        positions = [tree.column(READING, side) for side in self._found]
        query["select_list"] += [*ranks, *positions, tree.column(READING, "one")]
        self._matches = workspace.fetch(query, MAX_CASES + 1)
        if len(self._matches) > MAX_CASES:
            raise past_limit(f"the joins give more than {MAX_CASES:,} rows for the cases of a reading", AGGREGATE_FIRST)
        numbers = [own.to_numpy().astype(np.int64) for own in self._matches.columns[len(outcomes) : -1]]
        # For each outcome, the rank of its value in each match; and for each side, each match's position on it.
        self.codes = [own - 1 for own in numbers[: len(outcomes)]]
        self._positions = dict(zip(self._found, numbers[len(outcomes) :], strict=True))
        self.matches = np.arange(len(self._matches))
        self.case_of = lookups.numbered(list(self._positions.values()), len(self._matches))
        self._matched = {side: np.unique(own) for side, own in self._positions.items()}

    def values(self, outcome: int) -> pa.ChunkedArray[Any]:
        """By their codes."""
        return self._matches.column(outcome).take(np.unique(self.codes[outcome], return_index=True)[1])

    def conditions(self) -> list[str]:
        """For `WHERE`, those that leave out on each side what no match has."""
        if not len(self.matches):
            return ["FALSE"]
        sides = [
            (own, np.isin(np.arange(len(own[0].ranks)), self._matched[side])) for side, own in self._variables.items()
        ]
        return [_condition(variables, is_in) for variables, is_in in sides if not is_in.all()]

    def filter(self, matches: Codes) -> list[str]:
        """The condition, if one is needed beside `conditions`, that a reading has one of these matches."""
        shape = [len(own) for own in self._matched.values()]
        if len(matches) in {0, math.prod(shape)}:
            return []
        places = [np.searchsorted(own, self._positions[side][matches]) for side, own in self._matched.items()]
        is_in = np.zeros(shape, bool)
        is_in[tuple(places)] = True
        grid = {
            side: own[axis.ravel()] for (side, own), axis in zip(self._matched.items(), np.indices(shape), strict=True)
        }
        return [_condition(self._at(grid), is_in.ravel())]

    def side_of(self, outcome: int) -> list[str] | None:
        """The one side that determines an outcome, or no side if it is constant."""
        for sides in [[], *([side] for side in self._positions)]:
            if lookups.determine([self._positions[side] for side in sides], self.codes[outcome]):
                return sides
        return None

    def expression(self, outcome: int, matches: Codes, text: Callable[[int], str]) -> str:
        """The `text` of an outcome's code, for a reading with one of these matches. No two have the same case."""
        sides = self.side_of(outcome)
        positions = {side: own[matches] for side, own in self._positions.items() if sides is None or side in sides}
        return lookups.expression(self._at(positions), self.codes[outcome][matches], text)

    def _at(self, positions: dict[str, Codes]) -> list[Variable]:
        sides = ((variable, own) for side, own in positions.items() for variable in self._variables[side])
        return [Variable(variable.sql, variable.ranks[own], variable.edge) for variable, own in sides]

    def _variable(self, node: Node) -> Node | None:
        if "class" not in node or READING not in (tables := {table for table, *_ in self._rows.columns_in(node)}):
            return None
        key = self._core_sql.key(node) if tables == {READING} else None
        if key and key[2] and not self._core_sql.is_secret(node):
            of_side = self._found.setdefault(key[1], {})
            name, _ = of_side.setdefault(key[0], (f"{key[1]} {len(of_side)}", node))
            return tree.named(tree.column(READING, name), node["alias"])
        if tree.is_column(node):
            fix = "join and filter on attributes and time; a measure can be tested with HAVING, or on its bucket edges"
            raise single_rows(f"this use of `{node['column_names'][1]}`", fix)
        return None

    def _list(self, name: str, groups: Groups) -> None:
        """Makes the table of all cases."""
        items, tables, count = ["1 AS one"], ["(SELECT 1)"], 1
        for side, found in self._found.items():
            values, times = groups(side, list(found))
            if (count := count * len(values)) > MAX_CASES:
                cause = f"the query tells more than {MAX_CASES:,} cases of attributes and time apart"
                raise past_limit(cause, "narrow WHERE, or join on something coarser, such as time::date")
            if times is not None:
                self.bounds.append(_within(times))
            self._variables[side] = [_variable(*own) for own in zip(found, values.columns, strict=True)]
            names, expressions = zip(*found.values(), strict=True)
            listed = pa.table([*values.columns, pa.array(np.arange(len(values)))], [*names, side])
            self._workspace.register(table := self._workspace.new_name(side), listed)
            types = self._workspace.types(expressions, tree.table(READINGS, READING))
            items += [f'"{own}"::{kind} AS "{own}"' for own, kind in zip(names, types, strict=True)] + [
                tree.quoted(side)
            ]
            tables.append(tree.quoted(table))
        self._workspace.view(name, f"SELECT {', '.join(items)} FROM {', '.join(tables)}")


def _is_readings(node: Node) -> bool:
    return tree.is_table(node) and node["alias"] == READING


def _variable(sql: str, values: pa.ChunkedArray[Any]) -> Variable:
    ranks = pc.rank(values, tiebreaker="dense").to_numpy().astype(np.int64) - 1
    distinct = values.take(np.unique(ranks, return_index=True)[1])

    @functools.cache
    def edges() -> list[str]:
        if not pa.types.is_timestamp(distinct.type):
            return [literal(own) for own in distinct.to_pylist()]
        # There may be one for every round, so they are kept short.
        texts = np.datetime_as_string(distinct.to_numpy(), "auto", "UTC").tolist()
        return ["NULL" if own == "NaT" else f"'{own}'" if "T" in own else f"'{own}T00:00Z'" for own in texts]

    return Variable(sql, ranks, lambda rank: edges()[rank])


def _condition(variables: Sequence[Variable], holds: np.ndarray[Any, np.dtype[np.bool_]]) -> str:
    return lookups.expression(variables, holds.astype(np.int64), lambda code: literal(bool(code)))


def _within(times: Sequence[tuple[int, int]]) -> str:
    ends = [[literal(_EPOCH + timedelta(microseconds=end)) for end in own] for own in times]
    return "(" + (" OR ".join(f"time >= {start} AND time < {end}" for start, end in ends) or "FALSE") + ")"
