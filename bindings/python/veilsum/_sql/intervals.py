"""Carrying the intervals of noisy aggregates through the SQL around them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from veilsum._answers import annotated
from veilsum._sql.blocks import Block
from veilsum._sql.database import Workspace
from veilsum._sql.refusals import UnanswerableError
from veilsum._sql.tree import Node

# A type that arithmetic does not keep, and that no other column is likely to have.
_MARKER = "DECIMAL(37,7)"


def passed_through(workspace: Workspace, query: Node, blocks: Sequence[Block]) -> list[int]:
    """The columns of `query` that seem to be noisy aggregates, unchanged. DuckDB's own typing traces them."""
    for block in blocks:
        noisy = range(len(block.keys), len(block.types))
        marked = [(name, _MARKER if place in noisy else kind) for place, (name, kind) in enumerate(block.columns())]
        workspace.unreadable(block.name, marked)
    try:
        return [place for place, (_, kind) in enumerate(workspace.describe(query)) if kind == _MARKER]
    except UnanswerableError:
        return []
    finally:
        for block in blocks:
            workspace.unreadable(block.name, block.columns())


def attached(
    rows: pa.Table,
    notes: Sequence[str],
    of_views: Mapping[str, tuple[str, str]],
    traced: Sequence[int],
    noisy: Sequence[pa.Table],
) -> pa.Table:
    """The answer with the ends of the `traced` columns' intervals, and a note on the numbers that have none."""
    names, columns, found = list(rows.column_names), list(rows.columns), {}
    for name, (low, high) in of_views.items():
        if {name, low, high} <= set(names):
            found[names.index(name)] = [names.index(low), names.index(high)]
    for place in traced:
        if ends := _ends(columns[place], noisy):
            found[place] = [len(names), len(names) + 1]
            columns += ends
            for name in [f"{names[place]}_low", f"{names[place]}_high"]:
                while name in names:
                    name += "_"
                names.append(name)
    covered = {own for place, ends in found.items() for own in [place, *ends]}
    lacking = [
        f'"{own.name}"' for place, own in enumerate(rows.schema) if place not in covered and _is_number(own.type)
    ]
    if lacking and (noisy or of_views):
        why = (
            "only an aggregate that comes out unchanged keeps its own, though what is worked out from one is noisy too"
        )
        notes = [*notes, f"no interval is given for {', '.join(lacking)}: {why}"]
    return annotated(pa.Table.from_arrays(columns, names), notes, found)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _ends(column: pa.ChunkedArray[Any], noisy: Sequence[pa.Table]) -> list[pa.ChunkedArray[Any]] | None:
    """The low and high ends for each value, if all are among the `noisy` values. Equal ones share the widest."""
    values, schema = _floats(column), pa.schema([(name, pa.float64()) for name in ["value", "low", "high"]])
    tables = [pa.table([_floats(own) for own in table.columns], schema=schema) for table in noisy]

    def has_all(table: pa.Table) -> bool:
        return pc.all(pc.is_in(values.drop_null(), table["value"].combine_chunks()), min_count=0).as_py() is True

    sources = pa.concat_tables([own for own in tables if has_all(own)] or tables or [schema.empty_table()])
    if not has_all(sources):
        return None
    # A NULL end is an interval without one.
    unbounded = pc.ScalarAggregateOptions(skip_nulls=False)
    widest = sources.group_by("value").aggregate([("low", "min", unbounded), ("high", "max", unbounded)])
    places = pc.index_in(values, widest["value"].combine_chunks(), skip_nulls=True)
    return [widest[name].take(places).cast(column.type, safe=False) for name in ["low_min", "high_max"]]


def _floats(numbers: pa.ChunkedArray[Any]) -> pa.ChunkedArray[Any]:
    """Through text, so that a decimal gives the same float at any scale."""
    return numbers.cast(pa.string()).cast(pa.float64())
