"""What the page shows of the task: its tables, their columns and its budget."""

from __future__ import annotations

from collections.abc import Mapping

import pyarrow as pa

from veilsum._schema import Column
from veilsum._session import Session
from veilsum._streams import Analyst
from veilsum.console.web import cells, notes
from veilsum.console.web.fields import Json
from veilsum.console.web.identifiers import identifier
from veilsum.errors import Error


def task(session: Session, default_request: str | None) -> Json:
    """It needs no server."""
    schema, problems = session.schema, []
    try:
        views = session.views()
    except Error as error:
        views, problems = {}, [str(error)]
    readings = {"name": "readings", "sql": "readings", "role": "readings", "columns": [*map(_column, schema.columns)]}
    return {
        "name": schema.name,
        "zone": schema.zone,
        "minStreams": schema.min_streams,
        "epsilon": schema.epsilon and format(schema.epsilon, "f"),
        "exampleRequest": schema.example_request,
        "defaultRequest": default_request,
        "tables": [readings, *_tables(views, "view"), *_tables(session.tables(), "table")],
        "problems": problems,
    }


def budget(analyst: Analyst) -> Json:
    with notes.collected() as told:
        periods = analyst.budget()
    names = ["from", "until", "spent", "left"]
    rows = cells.rows(periods.select(names), "UTC")
    return {"periods": [dict(zip(names, row, strict=True)) for row in rows], "notes": told}


def _column(column: Column) -> Json:
    return _plain(column.name, column.type) | {
        "role": column.role,
        "categories": column.categories,
        "range": [format(end.normalize(), "f") for end in column.range],
        "buckets": [format(edge.normalize(), "f") for edge in column.buckets],
        "hasVariance": column.has_variance,
    }


def _plain(name: str, type: pa.DataType) -> Json:
    return {"name": name, "sql": identifier(name), "kind": cells.kind(type)}


def _tables(schemas: Mapping[str, pa.Schema], role: str) -> list[Json]:
    return [
        {"name": name, "sql": identifier(name), "role": role, "columns": [_plain(own.name, own.type) for own in schema]}
        for name, schema in schemas.items()
    ]
