"""Arrow's columns in PostgreSQL's text and binary formats."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from veilsum.console.postgres._problems import PAST_A_LIMIT, UNSUPPORTED, Problem
from veilsum.console.postgres._types import EPOCH, FLOAT8, INT8, NUMERIC, Type, type_of

_MAX_COLUMNS = 1664

_UNIX_EPOCH = datetime(1970, 1, 1)
_EPOCH_DAYS = (EPOCH - _UNIX_EPOCH).days
_EPOCH_MICROSECONDS = _EPOCH_DAYS * 86_400_000_000

# DuckDB's infinite dates and times are these, or their negatives.
_INFINITE_DAYS, _INFINITE_MICROSECONDS = 2**31 - 1, 2**63 - 1

_PLAIN_ELEMENT = re.compile(rb'[^{},"\\\s]+')

_Encode = Callable[[Any], bytes]


def column_types(schema: pa.Schema) -> list[Type]:
    if len(schema) > _MAX_COLUMNS:
        raise Problem(PAST_A_LIMIT, f"the result has more than {_MAX_COLUMNS} columns", "select fewer")
    return [type_of(kind) for kind in schema.types]


def encoded(rows: pa.Table, types: Sequence[Type], formats: Sequence[int], zone: str) -> list[tuple[bytes | None, ...]]:
    """`types` are what the client was told to expect, and a format of 1 is binary."""
    if len(types) != rows.num_columns:
        raise _changed()
    columns = []
    for column, kind, is_binary in zip(rows.columns, types, formats, strict=True):
        encode = _binary(kind) if is_binary else _text(kind, zone)
        try:
            cells = _cells(_conformed(column, kind), kind)
            columns.append([None if cell is None else encode(cell) for cell in cells])
        except (OverflowError, pa.ArrowInvalid) as error:
            cause = f"a value cannot be sent as {kind.title}: {error}"
            raise Problem("22008", cause, "cast it to text; dates must be in the years 1 to 9999") from None
    return list(zip(*columns, strict=True))


def _conformed(column: Any, kind: Type) -> Any:  # noqa: ANN401
    """A prepared statement's parameters can change which kind of number a column holds."""
    actual = type_of(column.type)
    if actual == kind or column.null_count == len(column) or (actual, kind) == (INT8, NUMERIC):
        return column
    if (actual, kind) in [(INT8, FLOAT8), (NUMERIC, FLOAT8), (NUMERIC, INT8)]:
        try:
            return column.cast(pa.float64() if kind == FLOAT8 else pa.int64())
        except pa.ArrowInvalid:
            pass
    raise _changed()


def _changed() -> Problem:
    return Problem(UNSUPPORTED, "cached plan must not change result type", "prepare it again, or cast its parameters")


def _cells(column: Any, kind: Type) -> list[Any]:  # noqa: ANN401
    """Dates and times stay counts of days and microseconds, which have room for infinity."""
    if column.null_count == len(column):
        return [None] * len(column)
    if kind.element:
        return [_cells(cell.values, kind.element) if cell.is_valid else None for cell in column]
    if kind.name == "date":
        column = column.cast(pa.date32()).cast(pa.int32())
    elif kind.name == "time":
        column = column.cast(pa.time64("us")).cast(pa.int64())
    elif kind.category == "D":
        column = column.cast(pa.timestamp("us", "UTC" if kind.name == "timestamptz" else None)).cast(pa.int64())
    return list(column.to_pylist())


def _text(kind: Type, zone: str) -> _Encode:
    if kind.element:
        element = _text(kind.element, zone)
        return lambda cells: b"{%b}" % b",".join(b"NULL" if it is None else _element(element(it)) for it in cells)
    writers: dict[str, Callable[[Any], str]] = {
        "bool": lambda value: "t" if value else "f",
        "bytea": lambda value: "\\x" + value.hex(),
        "numeric": lambda value: format(Decimal(value), "f"),
        "float4": lambda value: _float_text(str(np.float32(value))),
        "float8": lambda value: _float_text(repr(value)),
        "date": _date_text,
        "time": _clock_text,
        "timestamp": lambda value: _timestamp_text(value, None),
        "timestamptz": lambda value: _timestamp_text(value, ZoneInfo(zone)),
        "interval": _interval_text,
        "json": _json,
    }
    write = writers.get(kind.name, str)
    return lambda value: write(value).encode()


def _element(text: bytes) -> bytes:
    if _PLAIN_ELEMENT.fullmatch(text) and text.upper() != b"NULL":
        return text
    return b'"%b"' % text.replace(b"\\", b"\\\\").replace(b'"', b'\\"')


def _float_text(digits: str) -> str:
    return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(digits) or digits.removesuffix(".0")


def _date_text(days: int) -> str:
    if abs(days) == _INFINITE_DAYS:
        return "infinity" if days > 0 else "-infinity"
    return (date(1970, 1, 1) + timedelta(days)).isoformat()


def _clock_text(microseconds: int) -> str:
    seconds, fraction = divmod(microseconds, 1_000_000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}" + f".{fraction:06}".rstrip("0").rstrip(".")


def _timestamp_text(microseconds: int, zone: ZoneInfo | None) -> str:
    if abs(microseconds) == _INFINITE_MICROSECONDS:
        return "infinity" if microseconds > 0 else "-infinity"
    moment = _UNIX_EPOCH + timedelta(microseconds=microseconds)
    if zone:
        moment = moment.replace(tzinfo=timezone.utc).astimezone(zone)
    text = moment.isoformat(" ", "microseconds")
    return text[:26].rstrip("0").rstrip(".") + text[26:].removesuffix(":00")


def _interval_parts(value: Any) -> tuple[int, int, int]:  # noqa: ANN401
    """Microseconds, days and months."""
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1), 0, 0
    return value.nanoseconds // 1000, value.days, value.months


def _interval_text(value: object) -> str:
    microseconds, days, months = _interval_parts(value)
    years = int(months / 12)
    parts, follows_negative = [], False
    for count, unit in [(years, "year"), (months - 12 * years, "mon"), (days, "day")]:
        if count:
            parts.append(f"{'+' * (follows_negative and count > 0)}{count} {unit}{'s' * (count != 1)}")
            follows_negative = count < 0
    if microseconds or not parts:
        parts.append(("-" if microseconds < 0 else "+" * follows_negative) + _clock_text(abs(microseconds)))
    return " ".join(parts)


def _json(value: object) -> str:
    """Decimals keep their exact digits."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(str(key))}: {_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, pa.MonthDayNano):
        return _json(_interval_text(value))
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(_json, value)) + "]"
    if isinstance(value, float) and not np.isfinite(value):
        return _json(_float_text(repr(value)))
    return format(value, "f") if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False, default=str)


def _binary(kind: Type) -> _Encode:
    if kind.element:
        element, oid = _binary(kind.element), kind.element.oid
        return lambda cells: _array([None if cell is None else element(cell) for cell in cells], oid)
    packers: dict[str, _Encode] = {
        "bool": struct.Struct("?").pack,
        "bytea": bytes,
        "int8": struct.Struct("!q").pack,
        "numeric": _numeric,
        "float4": struct.Struct("!f").pack,
        "float8": struct.Struct("!d").pack,
        "date": lambda days: _since_epoch(days, _EPOCH_DAYS, _INFINITE_DAYS).to_bytes(4, "big", signed=True),
        "time": struct.Struct("!q").pack,
        "timestamp": _timestamp,
        "timestamptz": _timestamp,
        "interval": lambda value: struct.pack("!qii", *_interval_parts(value)),
        "json": lambda value: _json(value).encode(),
    }
    return packers.get(kind.name, lambda value: str(value).encode())


def _timestamp(microseconds: int) -> bytes:
    return _since_epoch(microseconds, _EPOCH_MICROSECONDS, _INFINITE_MICROSECONDS).to_bytes(8, "big", signed=True)


def _since_epoch(count: int, epoch: int, infinite: int) -> int:
    return infinite if count == infinite else -infinite - 1 if count == -infinite else count - epoch


def _numeric(value: Decimal | int) -> bytes:
    """Digits in base 10,000, after their count, the power of the first, the sign and the number of decimals."""
    whole, _, fraction = format(Decimal(value).copy_abs(), "f").partition(".")
    padded = "0" * (-len(whole) % 4) + whole + fraction + "0" * (-len(fraction) % 4)
    digits = [int(padded[place : place + 4]) for place in range(0, len(padded), 4)]
    used = [place for place, digit in enumerate(digits) if digit]
    digits, weight = (digits[used[0] : used[-1] + 1], (len(whole) - 1) // 4 - used[0]) if used else ([], 0)
    return struct.pack(f"!hhHh{len(digits)}h", len(digits), weight, 0x4000 * (value < 0), len(fraction), *digits)


def _array(cells: list[bytes | None], oid: int) -> bytes:
    if not cells:
        return struct.pack("!iiI", 0, 0, oid)
    parts = [struct.pack("!i", -1) if cell is None else struct.pack("!i", len(cell)) + cell for cell in cells]
    return struct.pack("!iiIii", 1, None in cells, oid, len(cells), 1) + b"".join(parts)
