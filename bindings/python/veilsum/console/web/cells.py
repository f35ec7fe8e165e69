"""Cells as text. JavaScript's numbers would lose digits, and its dates know only the browser's zone."""

from __future__ import annotations

import json
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa


def kind(type: pa.DataType) -> str:
    if pa.types.is_integer(type) or pa.types.is_decimal(type) or pa.types.is_floating(type):
        return "number"
    if pa.types.is_timestamp(type):
        return "time"
    return "date" if pa.types.is_date(type) else "bool" if pa.types.is_boolean(type) else "text"


def rows(table: pa.Table, zone: str) -> list[tuple[str | None, ...]]:
    """NULL is None, and times are ISO 8601 in `zone`."""
    return list(zip(*(_texts(column, zone) for column in table.columns), strict=True))


def _texts(column: pa.ChunkedArray[Any], zone: str) -> list[str | None]:
    return [_scalar_text(scalar, zone) if scalar.is_valid else None for scalar in column]


def _scalar_text(scalar: pa.Scalar[Any], zone: str) -> str:
    if isinstance(scalar, (pa.Date32Scalar, pa.TimestampScalar)):
        # DuckDB's infinities are the largest counts.
        count = scalar.cast(pa.int32() if pa.types.is_date(scalar.type) else pa.int64()).as_py()
        if abs(count) == 2 ** (scalar.type.bit_width - 1) - 1:
            return "infinity" if count > 0 else "-infinity"
    try:
        return _text(scalar.as_py(), zone)
    except (OverflowError, ValueError):
        # Python's dates end with the year 9999, and its times with microseconds.
        return pa.array([scalar]).to_string(skip_new_lines=True, window=2**30)[1:-1]


def _text(value: object, zone: str) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(ZoneInfo(zone)).isoformat()
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, bytes):
        return "".join(f"\\x{byte:02X}" for byte in value)
    if isinstance(value, pa.MonthDayNano):
        seconds = format(Decimal(value.nanoseconds).scaleb(-9).normalize(), "f")
        return f"{value.months} months {value.days} days {seconds} seconds"
    if isinstance(value, (bool, list, dict)):
        return json.dumps(value, ensure_ascii=False, default=lambda inner: _text(inner, zone))
    return str(value)
