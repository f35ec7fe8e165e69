"""Carrying the intervals of noisy aggregates through the SQL around them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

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


def ends_of(column: pa.ChunkedArray[Any], noisy: Sequence[pa.Table]) -> list[pa.ChunkedArray[Any]] | None:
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
