"""What is public about a task: its columns, and how its answers are protected."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any, Literal

import pyarrow as pa


@dataclass(frozen=True)
class Column:
    """A column of `readings`. Only numbers have a `range`, and `buckets` are the edges between a measure's buckets."""

    name: str
    role: Literal["stream", "time", "attribute", "dimension", "measure"]
    type: pa.DataType
    categories: tuple[str, ...]
    range: tuple[Decimal, ...]
    buckets: tuple[Decimal, ...]
    has_variance: bool


@dataclass(frozen=True)
class Schema:
    """One version of a task. `epsilon` is a period's budget in dp mode, and only consent has an `example_request`."""

    name: str
    version: int
    zone: str
    step: timedelta
    min_streams: int | None
    epsilon: Decimal | None
    example_request: str | None
    columns: tuple[Column, ...]

    @property
    def is_noisy(self) -> bool:
        return self.epsilon is not None

    @property
    def readings(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])


def schema(fields: Mapping[str, Any]) -> Schema:
    converted: dict[str, Any] = {
        "step": timedelta(microseconds=fields["step"]),
        "epsilon": fields["epsilon"] and Decimal(fields["epsilon"]),
        "columns": tuple(_column(column, fields["zone"]) for column in fields["columns"]),
    }
    return Schema(**{**fields, **converted})


def _column(fields: Mapping[str, Any], zone: str) -> Column:
    number = pa.decimal128(18, fields["decimals"]) if fields["decimals"] else pa.int64()
    kinds: dict[str, Any] = {
        "bool": pa.bool_(),
        "text": pa.string(),
        "time": pa.timestamp("us", zone),
        "number": number,
    }
    ends, edges = (tuple(map(Decimal, fields[name])) for name in ["range", "buckets"])
    categories = tuple(fields["categories"])
    return Column(
        fields["name"], fields["role"], kinds[fields["kind"]], categories, ends, edges, fields["has_variance"]
    )
