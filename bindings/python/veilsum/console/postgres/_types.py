"""PostgreSQL's types, and which of them stands for each of Arrow's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

# Binary dates and times count from here.
EPOCH = datetime(2000, 1, 1)


@dataclass(frozen=True)
class Type:
    """A row of `pg_type`. `title` is its name in SQL, and only an array has an `element`."""

    oid: int
    name: str
    title: str
    size: int
    category: str
    array_oid: int = 0
    element: Type | None = None

    @property
    def array(self) -> Type:
        return Type(self.array_oid, f"_{self.name}", f"{self.title}[]", -1, "A", 0, self)


BOOL = Type(16, "bool", "boolean", 1, "B", 1000)
BYTEA = Type(17, "bytea", "bytea", -1, "U", 1001)
INT8 = Type(20, "int8", "bigint", 8, "N", 1016)
TEXT = Type(25, "text", "text", -1, "S", 1009)
JSON = Type(114, "json", "json", -1, "U", 199)
FLOAT4 = Type(700, "float4", "real", 4, "N", 1021)
FLOAT8 = Type(701, "float8", "double precision", 8, "N", 1022)
DATE = Type(1082, "date", "date", 4, "D", 1182)
TIME = Type(1083, "time", "time without time zone", 8, "D", 1183)
TIMESTAMP = Type(1114, "timestamp", "timestamp without time zone", 8, "D", 1115)
TIMESTAMPTZ = Type(1184, "timestamptz", "timestamp with time zone", 8, "D", 1185)
INTERVAL = Type(1186, "interval", "interval", 16, "T", 1187)
NUMERIC = Type(1700, "numeric", "numeric", -1, "N", 1231)

_SCALARS = [
    *(BOOL, BYTEA, INT8, TEXT, JSON, FLOAT4, FLOAT8, DATE, TIME, TIMESTAMP, TIMESTAMPTZ, INTERVAL, NUMERIC),
    # No result has these, but parameters may.
    Type(18, "char", '"char"', 1, "S", 1002),
    Type(19, "name", "name", 64, "S", 1003),
    Type(21, "int2", "smallint", 2, "N", 1005),
    Type(23, "int4", "integer", 4, "N", 1007),
    Type(26, "oid", "oid", 4, "N", 1028),
    Type(1042, "bpchar", "character", -1, "S", 1014),
    Type(1043, "varchar", "character varying", -1, "S", 1015),
    Type(2950, "uuid", "uuid", 16, "U", 2951),
]
BY_OID = {kind.oid: kind for scalar in _SCALARS for kind in (scalar, scalar.array)}
BY_NAME = {
    **{name: kind for kind in BY_OID.values() for name in (kind.title, kind.name)},
    **{"int": BY_OID[23], "decimal": NUMERIC, "double": FLOAT8, "float": FLOAT8},
}


def type_of(kind: pa.DataType) -> Type:
    """Structs, maps and lists of lists are JSON, since an array of PostgreSQL's cannot be ragged."""
    if isinstance(kind, pa.DictionaryType):
        return type_of(kind.value_type)
    if isinstance(kind, pa.TimestampType):
        return TIMESTAMPTZ if kind.tz else TIMESTAMP
    if isinstance(kind, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)) and not pa.types.is_map(kind):
        return JSON if pa.types.is_nested(kind.value_type) else type_of(kind.value_type).array
    tests: list[tuple[Callable[..., object], Type]] = [
        (pa.types.is_boolean, BOOL),
        (pa.types.is_uint64, NUMERIC),
        (pa.types.is_integer, INT8),
        (pa.types.is_decimal, NUMERIC),
        (pa.types.is_float32, FLOAT4),
        (pa.types.is_float64, FLOAT8),
        (pa.types.is_date, DATE),
        (pa.types.is_time, TIME),
        (pa.types.is_interval, INTERVAL),
        (pa.types.is_duration, INTERVAL),
        (pa.types.is_binary, BYTEA),
        (pa.types.is_large_binary, BYTEA),
        (pa.types.is_nested, JSON),
    ]
    return next((found for test, found in tests if test(kind)), TEXT)
