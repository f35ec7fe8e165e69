"""The values of parameters, from PostgreSQL's text and binary formats to Python's."""

from __future__ import annotations

import contextlib
import re
import struct
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

from veilsum._parameters import bound
from veilsum.console.postgres._problems import UNSUPPORTED, Problem
from veilsum.console.postgres._syntax import levels, parsed, printed
from veilsum.console.postgres._types import BY_OID, EPOCH, TEXT, Type

_DATE = r"(?P<date>\d{4}-\d\d-\d\d)"
_CLOCK = r"(?P<hour>\d\d):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d{1,6})0*)?)?"
_OFFSET = r" ?(?P<offset>Z|[-+]\d\d(?::?\d\d){0,2})?"
_MOMENT = re.compile(f"{_DATE}(?:[ T]{_CLOCK})?{_OFFSET}")
_TIME = re.compile(_CLOCK + _OFFSET)
_ELEMENT = re.compile(r'\s*(?:"((?:[^"\\]|\\.)*)"\s*|([^{},"\\\s][^{},"\\]*))(?:,(?!$)|$)', re.DOTALL)
_BOOLEANS = {
    **dict.fromkeys(["t", "true", "y", "yes", "on", "1"], True),
    **dict.fromkeys(["f", "false", "n", "no", "off", "0"], False),
}
_MALFORMED = (ValueError, ArithmeticError, KeyError, struct.error)


@dataclass(frozen=True)
class Parameter:
    """Its type is the client's if `is_declared`, and otherwise a guess from the SQL around it."""

    oid: int
    is_declared: bool


@dataclass(frozen=True)
class Cast:
    """Text for SQL to convert, where Python has no such value: an interval may have months."""

    text: str
    type: str


def decoded(parameter: Parameter, data: bytes | None, is_binary: int) -> object:
    if data is None:
        return None
    if (kind := BY_OID.get(parameter.oid)) is None:
        raise Problem(UNSUPPORTED, f"a parameter has the type with OID {parameter.oid}", "pass it as text")
    try:
        if is_binary:
            return _from_binary(kind, data)
        text = data.decode()
        if parameter.is_declared:
            return _from_text(kind, text)
        # Text that does not fit the guess is left as a string constant, for SQL to read as its place demands.
        with contextlib.suppress(*_MALFORMED):
            return _guessed(kind, text)
        return text
    except _MALFORMED:
        cause = f"a parameter is not a valid {kind.title}"
        raise Problem("22P03" if is_binary else "22P02", cause, "check its value and its type") from None


def with_values(sql: str, values: Sequence[object]) -> str:
    """`sql` with a literal in place of each of `$1`, `$2` and so on."""
    if not values:
        return sql
    nodes = parsed(sql)
    markers = [node for level in levels(nodes) for node in level if node.kind == "parameter"]
    used = values[: max((int(marker.text[1:]) for marker in markers), default=0)]
    for marker in markers:
        value = used[int(marker.text[1:]) - 1]
        if isinstance(value, Cast):
            marker.text = f"({value.type} {marker.text})"
        elif isinstance(value, list) and (cast := next((it for it in value if isinstance(it, Cast)), None)):
            marker.text = f"({marker.text}::{cast.type}[])"
    return bound(printed(nodes), [_plain(value) for value in used])


def _plain(value: object) -> object:
    if isinstance(value, list) and any(isinstance(item, Cast) for item in value):
        return [None if item is None else str(_plain(item)) for item in value]
    return value.text if isinstance(value, Cast) else value


def examples(parameters: Sequence[Parameter]) -> Iterator[list[object]]:
    """Sets of values for a statement that is only described. Text may have to be a unit, a date or a number."""
    kinds = [BY_OID.get(parameter.oid, TEXT) for parameter in parameters]
    has_text = any((kind.element or kind).category in "SU" for kind in kinds)
    for text in ["day", "2000-01-01", "1", None] if has_text else [None]:
        yield [_example(kind, place, text) for place, kind in enumerate(kinds)]
    if kinds:
        yield [None] * len(kinds)


def _example(kind: Type, place: int, text: str | None) -> object:
    if kind.element:
        return [_example(kind.element, place, text)]
    moment = EPOCH + timedelta(place)
    values = {
        **dict.fromkeys(["int2", "int4", "int8", "oid"], 1),
        **dict.fromkeys(["float4", "float8"], 1.0),
        "bool": True,
        "numeric": Decimal("1.0"),
        "date": moment.date(),
        "time": moment.time(),
        "timestamp": moment,
        "timestamptz": moment.replace(tzinfo=timezone.utc),
        "interval": timedelta(1),
    }
    return values.get(kind.name, text)


def _guessed(kind: Type, text: str) -> object:
    if kind.category == "N":
        return Decimal(text)
    if kind.name in ("date", "timestamp", "timestamptz"):
        # JDBC writes its machine's offset even after a date, and after a time that has no zone.
        is_date = _match(_MOMENT, text)["hour"] is None
        return _moment(text).date() if is_date else _from_text(BY_OID[1114] if kind.name == "date" else kind, text)
    return _from_text(kind, text)


def _from_text(kind: Type, text: str) -> object:
    if kind.element:
        return [None if item is None else _from_text(kind.element, item) for item in elements(text)]
    if kind.name == "interval" or (kind.category == "D" and text.lstrip("-") == "infinity"):
        return Cast(text, kind.name)
    readers: dict[str, Callable[[str], object]] = {
        **dict.fromkeys(["int2", "int4", "int8", "oid"], int),
        **dict.fromkeys(["float4", "float8"], float),
        "bool": lambda text: _BOOLEANS[text.strip().lower()],
        "bytea": lambda text: bytes.fromhex(text[2:]) if text.startswith("\\x") else text.encode(),
        "numeric": Decimal,
        "date": lambda text: _moment(text).date(),
        "time": lambda text: _clock(_match(_TIME, text)),
        "timestamp": lambda text: _moment(text).replace(tzinfo=None),
        "timestamptz": lambda text: moment if (moment := _moment(text)).tzinfo else Cast(str(moment), kind.name),
    }
    return readers.get(kind.name, str)(text)


def _match(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if found := pattern.fullmatch(text.strip()):
        return found
    raise ValueError(text)


def _clock(found: re.Match[str]) -> time:
    hour, minute, second = (int(found[unit] or 0) for unit in ["hour", "minute", "second"])
    return time(hour, minute, second, int((found["fraction"] or "").ljust(6, "0")))


def _moment(text: str) -> datetime:
    found, zone = _match(_MOMENT, text), None
    if offset := found["offset"]:
        parts = zip(re.findall(r"\d\d", offset), [3600, 60, 1], strict=False)
        seconds = sum(int(digits) * unit for digits, unit in parts)
        zone = timezone(timedelta(seconds=-seconds if offset[0] == "-" else seconds))
    return datetime.combine(date.fromisoformat(found["date"]), _clock(found), zone)


def elements(text: str) -> Iterator[str | None]:
    """Those of an array of one dimension, such as `{a,"b c",NULL}`."""
    if text[:1] + text[-1:] != "{}":
        raise ValueError(text)
    inside, place = text[1:-1].strip(), 0
    while place < len(inside):
        if not (found := _ELEMENT.match(inside, place)):
            raise ValueError(text)
        if found[1] is not None:
            yield re.sub(r"\\(.)", r"\1", found[1], flags=re.DOTALL)
        else:
            yield None if found[2].strip().upper() == "NULL" else found[2].strip()
        place = found.end()


def _from_binary(kind: Type, data: bytes) -> object:
    if kind.element:
        return [None if item is None else _from_binary(kind.element, item) for item in _binary_elements(data)]
    layouts = {"bool": "?", "int2": "!h", "int4": "!i", "int8": "!q", "oid": "!I", "float4": "!f", "float8": "!d"}
    if kind.name in layouts:
        return struct.unpack(layouts[kind.name], data)[0]
    if kind.category == "D":
        (count,) = struct.unpack("!i" if kind.name == "date" else "!q", data)
        if count in (2 ** (8 * kind.size - 1) - 1, -(2 ** (8 * kind.size - 1))):
            return Cast("infinity" if count > 0 else "-infinity", kind.name)
        moment = EPOCH + (timedelta(count) if kind.name == "date" else timedelta(microseconds=count))
        views = {"date": moment.date(), "time": moment.time(), "timestamptz": moment.replace(tzinfo=timezone.utc)}
        return views.get(kind.name, moment)
    if kind.name == "interval":
        counts = zip(struct.unpack("!qii", data)[::-1], ["months", "days", "microseconds"], strict=True)
        return Cast(" ".join(f"{count} {unit}" for count, unit in counts if count) or "0 seconds", kind.name)
    if kind.name == "numeric":
        return _numeric(data)
    return data if kind.name == "bytea" else str(uuid.UUID(bytes=data)) if kind.name == "uuid" else data.decode()


def _numeric(data: bytes) -> Decimal:
    count, weight, sign, scale = struct.unpack_from("!HhHH", data)
    if sign not in (0, 0x4000):
        return Decimal({0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}[sign])
    groups = struct.unpack(f"!{count}H", data[8:])
    if max(groups, default=0) > 9999:
        raise ValueError(data)
    digits, surplus = "".join(f"{group:04}" for group in groups), 4 * (count - weight - 1) - scale
    digits = digits[:-surplus] if surplus > 0 else digits + "0" * -surplus
    return Decimal(f"{'-' * bool(sign)}0{digits}e-{scale}")


def _binary_elements(data: bytes) -> Iterator[bytes | None]:
    dimensions, _, _ = struct.unpack_from("!iiI", data)
    if dimensions not in (0, 1):
        raise ValueError(data)
    place = 20
    for _ in range(struct.unpack_from("!i", data, 12)[0] if dimensions else 0):
        (length,) = struct.unpack_from("!i", data, place)
        start, place = place + 4, place + 4 + max(length, 0)
        if place > len(data):
            raise ValueError(data)
        yield None if length < 0 else data[start:place]
