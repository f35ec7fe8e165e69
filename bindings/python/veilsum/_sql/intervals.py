"""Carrying the intervals of noisy aggregates through the SQL around them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from veilsum._answers import annotated
from veilsum._sql import tree
from veilsum._sql.database import Workspace
from veilsum._sql.refusals import UnanswerableError
from veilsum._sql.tree import Node

# A table, and one of its columns in lower case.
Origin: TypeAlias = tuple[str, str]

# A column's name, and those that its values are copied from. There are none if any value is computed.
_Traced: TypeAlias = tuple[str, frozenset[Origin]]

_COMPUTED: frozenset[Origin] = frozenset()


@dataclass(frozen=True)
class Noisy:
    """Some values of a block's aggregate, with the low and the high ends of their intervals."""

    origin: Origin
    values: pa.Table


def attached(
    workspace: Workspace,
    query: Node,
    rows: pa.Table,
    notes: Sequence[str],
    noisy: Sequence[Noisy],
    of_views: Sequence[tuple[str, Sequence[str]]],
) -> pa.Table:
    """The `rows` of `query`, with the intervals of the aggregates that it copies, and a note on the other numbers."""
    if not noisy and not of_views:
        return annotated(rows, notes, {})
    names, columns, found = list(rows.column_names), list(rows.columns), {}
    origins = [own for _, own in _Tracer(workspace).query(query)]
    for view, triple in of_views:
        wanted = [frozenset({(view, name.lower())}) for name in triple]
        if all(own in origins for own in wanted):
            place, *ends = map(origins.index, wanted)
            found[place] = ends
    for place, own in enumerate(origins):
        if own and own <= {one.origin for one in noisy}:
            found[place] = [len(names), len(names) + 1]
            columns += _ends(columns[place], [one.values for one in noisy if one.origin in own])
            for name in [f"{names[place]}_low", f"{names[place]}_high"]:
                while name in names:
                    name += "_"
                names.append(name)

    # What is copied from anywhere else is a key, or the analyst's own.
    inexact = {(view, triple[0].lower()) for view, triple in of_views} | {own.origin for own in noisy}
    unsure = [place for place, own in enumerate(origins) if place not in found and (not own or own & inexact)]
    if lacking := [f'"{names[place]}"' for place in unsure if _is_number(columns[place].type)]:
        why = "whatever is worked out from a noisy aggregate is noisy too, but only the aggregate itself has one"
        notes = [*notes, f"no interval is given for {', '.join(lacking)}: {why}"]
    return annotated(pa.Table.from_arrays(columns, names), notes, found)


class _Tracer:
    """Where a query's columns come from. In any doubt a column counts as computed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._ctes: dict[str, list[_Traced]] = {}

    def query(self, query: Node) -> list[_Traced]:
        names = [name.lower() for name, _ in self._workspace.describe(query)]
        origins = []
        if query["type"] == "SELECT_NODE":
            origins = self._select(query)
        elif query.get("setop_type") == "UNION":
            branches = zip(*([own for _, own in self.query(child)] for child in query["children"]), strict=True)
            origins = [frozenset().union(*own) if all(own) else _COMPUTED for own in branches]
        return list(zip(names, origins if len(origins) == len(names) else [_COMPUTED] * len(names), strict=True))

    def _select(self, query: Node) -> list[frozenset[Origin]]:
        source = query["from_table"]
        try:
            tables = {own["alias"].lower(): self._table(own) for own in tree.leaves(source)}
        except UnanswerableError:
            return []

        def origin(*path: str) -> frozenset[Origin]:
            *qualifiers, name = (own.lower() for own in path)
            visible = (own for alias, own in tables.items() if qualifiers in ([], [alias]))
            found = [origins for columns in visible for own, origins in columns if own == name]
            return frozenset().union(*found) if all(found) else _COMPUTED

        origins = []
        for item in query["select_list"]:
            if item["class"] != "STAR":
                origins.append(origin(*item["column_names"]) if tree.is_column(item) else _COMPUTED)
                continue
            changed = {own["key"].lower() for own in item.get("replace_list", [])}
            qualifiers = [item["relation_name"]] if item.get("relation_name") else []
            for name, _ in self._workspace.describe(tree.select([{**item, "replace_list": []}], source)):
                is_kept = name.lower() not in changed and not item.get("rename_list") and not item.get("columns")
                origins.append(origin(*qualifiers, name) if is_kept else _COMPUTED)
        return origins

    def _table(self, source: Node) -> list[_Traced]:
        names = [name.lower() for name, _ in self._workspace.describe(tree.select([tree.star()], source))]
        table = source.get("table_name", "")
        if source["type"] == "SUBQUERY":
            inner = self.query(source["subquery"]["node"])
        elif table in self._workspace.ctes:
            inner = self._ctes[table] = self._ctes.get(table) or self.query(self._workspace.ctes[table]["query_node"])
        elif tree.is_table(source):
            own = self._workspace.describe(tree.select([tree.star()], tree.table(table)))
            inner = [(name, frozenset({(table, name.lower())})) for name, _ in own]
        else:
            inner = [(name, _COMPUTED) for name in names]
        return [(name, origins) for name, (_, origins) in zip(names, inner, strict=True)]


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _ends(column: pa.ChunkedArray[Any], noisy: Sequence[pa.Table]) -> list[pa.ChunkedArray[Any]]:
    """The low and high ends for each value, which is one of the `noisy` ones. Equal values share the widest."""

    def like_column(numbers: pa.ChunkedArray[Any]) -> pa.ChunkedArray[Any]:
        if isinstance(column.type, pa.Decimal128Type) and isinstance(numbers.type, pa.Decimal128Type):
            numbers = pc.round(numbers, column.type.scale, "half_towards_infinity")
        # Through text, since Arrow's own cast of a decimal may miss the nearest float.
        return (numbers.cast(pa.string()) if pa.types.is_floating(column.type) else numbers).cast(column.type)

    names = ["value", "low", "high"]
    known = pa.concat_tables(pa.table([like_column(own) for own in table.columns], names) for table in noisy)
    # A NULL end is an interval without one.
    unbounded = pc.ScalarAggregateOptions(skip_nulls=False)
    widest = known.group_by("value").aggregate([("low", "min", unbounded), ("high", "max", unbounded)])
    places = pc.index_in(column, widest["value"].combine_chunks(), skip_nulls=True)
    return [widest[name].take(places) for name in ["low_min", "high_max"]]
