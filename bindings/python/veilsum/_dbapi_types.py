"""PEP 249's types, and an answer's rows as values that pandas can plot and multiply."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa

_BATCH_ROWS = 4096


class TypeObject:
    """Equal to the type code of each column of its kind. A code is the name of a type in SQL, such as `BIGINT`."""

    def __init__(self, *names: str) -> None:
        self._names = frozenset(names)

    def __eq__(self, other: object) -> bool:
        return other in self._names if isinstance(other, str) else other is self

    def __hash__(self) -> int:
        return hash(self._names)

    def __repr__(self) -> str:
        return f"TypeObject({', '.join(map(repr, sorted(self._names)))})"


STRING = TypeObject("VARCHAR")
BINARY = TypeObject("BLOB")
NUMBER = TypeObject("BIGINT", "DECIMAL", "DOUBLE", "BOOLEAN")
DATETIME = TypeObject("DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL")
ROWID = TypeObject()

Date, Time, Timestamp, Binary = date, time, datetime, bytes
DateFromTicks, TimestampFromTicks = date.fromtimestamp, datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> time:
    return datetime.fromtimestamp(ticks).time()


class Description(NamedTuple):
    """One column of an answer."""

    name: str
    type_code: str
    display_size: None = None
    internal_size: None = None
    precision: int | None = None
    scale: int | None = None
    null_ok: bool = True


_CODES: dict[str, list[Callable[[pa.DataType], bool]]] = {
    "BOOLEAN": [pa.types.is_boolean],
    "BIGINT": [pa.types.is_integer],
    "DECIMAL": [pa.types.is_decimal],
    "DOUBLE": [pa.types.is_floating],
    "VARCHAR": [pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view, pa.types.is_dictionary],
    "BLOB": [pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view],
    "DATE": [pa.types.is_date],
    "TIME": [pa.types.is_time],
    "TIMESTAMPTZ": [lambda kind: getattr(kind, "tz", None) is not None],
    "TIMESTAMP": [pa.types.is_timestamp],
    "INTERVAL": [pa.types.is_interval, pa.types.is_duration],
    "STRUCT": [pa.types.is_struct],
    "MAP": [pa.types.is_map],
    "LIST": [pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list],
}


def description(schema: pa.Schema) -> list[Description]:
    return [_described(field.name, field.type) for field in schema]


def _described(name: str, kind: pa.DataType) -> Description:
    code = next((code for code, tests in _CODES.items() if any(test(kind) for test in tests)), "UNKNOWN")
    return Description(name, code, precision=getattr(kind, "precision", None), scale=getattr(kind, "scale", None))


def rows_of(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(_BATCH_ROWS):
        yield from zip(*(map(_plain, column.to_pylist()) for column in batch.columns), strict=True)


def _plain(value: object) -> object:
    """Python rounds a decimal to the nearest float, which Arrow's cast does not always do."""
    match value:
        case Decimal():
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case pa.MonthDayNano() if value.months == 0:
            return timedelta(value.days, microseconds=value.nanoseconds // 1000)
        case list():
            return [_plain(item) for item in value]
        case dict():
            return {key: _plain(item) for key, item in value.items()}
    return value
