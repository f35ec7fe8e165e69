"""A statement's parameters, written into it as literals. The servers take only text, so nothing can be bound later."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

import duckdb
import numpy as np

from veilsum.errors import QueryError

Parameters = Sequence[Any] | Mapping[str, Any]
_COLLECTIONS = (list, tuple, range, set, frozenset)

# Tried only where the tokenizer says that an operator starts, so never in a string, a quoted name or a comment.
_PLACEHOLDER = re.compile(rb"\?(\d*)|\$(\d+)|\$([A-Za-z_\x80-\xff][\w\x80-\xff]*)")
_WORD = re.compile(rb"[?$]?[\w\x80-\xff]+|.", re.DOTALL)
_AFTER_ORDER_BY = set(b"limit offset fetch rows range groups union except intersect select ;".split())
_AFTER_SORT_KEY = {b"", b",", b"asc", b"desc", b"nulls", b"collate", *_AFTER_ORDER_BY}
_MAX_DIGITS = 400
_MAX_NESTING = 32


@dataclass(frozen=True)
class _Placeholder:
    """Its place is in bytes. Its key is a name in lower case, or a position from 1."""

    start: int
    end: int
    key: int | str
    follows_in: bool
    is_whole_in_list: bool


def bound(sql: str, parameters: Parameters | None) -> str:
    """`sql` with a literal in place of each `?`, `$1` or `$name`. A mapping gives names, and a sequence positions."""
    text = _encoded(sql)
    placeholders = list(_placeholders(text))
    if not placeholders:
        _refuse_other_styles(sql, parameters)
    values = _values(parameters, {placeholder.key for placeholder in placeholders})
    pieces, done = [], 0
    for placeholder in placeholders:
        try:
            if placeholder.is_whole_in_list and isinstance(_plain(values[placeholder.key]), _COLLECTIONS):
                marker = text[placeholder.start : placeholder.end].decode()
                cause = f"parameter {placeholder.key!r} is a list, and IN ({marker}) takes one value"
                raise _problem(cause, f"write IN {marker}, without the brackets")
            literal = _literal(values[placeholder.key], follows_in=placeholder.follows_in).encode()
        except (ValueError, OverflowError) as error:
            fix = "pass None, a Boolean, a number, text, a date, a time, a duration or a list of these"
            raise _problem(f"parameter {placeholder.key!r} cannot be used: {error}", fix) from None
        # The spaces keep a literal from fusing with its neighbours, as in `E?`.
        pieces += [text[done : placeholder.start], b" ", literal, b" "]
        done = placeholder.end
    return b"".join([*pieces, text[done:]]).decode()


def parameter_count(sql: str) -> int:
    """How long a sequence `bound` takes for `sql`."""
    return max((found.key for found in _placeholders(_encoded(sql)) if isinstance(found.key, int)), default=0)


def _encoded(sql: str) -> bytes:
    if not isinstance(sql, str):
        raise TypeError(f"sql must be text, not {type(sql).__name__}")
    try:
        return sql.encode()
    except UnicodeEncodeError:
        raise _problem("the SQL is not valid Unicode", "decode it with the encoding that it was saved in") from None


def _placeholders(text: bytes) -> Iterator[_Placeholder]:
    if b"?" not in text and b"$" not in text:
        return
    tokens = [token for token in duckdb.tokenize(text.decode()) if token[1] != duckdb.token_type.comment]
    # The tokenizer gives the `$` of a placeholder and its name or number apart.
    tokens = [(start, kind) for start, kind in tokens if not _is_name_of_placeholder(text, start)]
    words = [word[0].lower() if (word := _WORD.match(text, start)) else b"" for start, _ in tokens]
    sort_keys = set(_sort_keys(words))
    last_position, follows_string = 0, False
    for place, (start, kind) in enumerate(tokens):
        if kind == duckdb.token_type.operator and (found := _PLACEHOLDER.match(text, start)):
            if follows_string:
                # SQL joins two strings across a line's end, and the second would take on the first's escapes.
                raise _problem("a parameter comes straight after a string", "put a comma or || between them")
            digits = found[1] or found[2]
            key: int | str = found[3].decode().lower() if found[3] else last_position + 1
            if digits:
                if len(digits) > 6 or int(digits) == 0:
                    raise _problem(f"there is no parameter {digits[:20].decode()}", "number them from $1")
                key = int(digits)
            if isinstance(key, int):
                last_position = max(last_position, key)
            if place in sort_keys:
                cause = "a parameter is a value and not a column, so ORDER BY cannot sort by it"
                raise _problem(cause, "write the column in the SQL, or choose one with CASE WHEN ? = 'a' THEN a END")
            before, after = words[max(place - 2, 0) : place], words[place + 1 : place + 2]
            yield _Placeholder(start, found.end(), key, before[-1:] == [b"in"], before + after == [b"in", b"(", b")"])
        follows_string = kind == duckdb.token_type.string_const


def _is_name_of_placeholder(text: bytes, start: int) -> bool:
    return start > 0 and (found := _PLACEHOLDER.match(text, start - 1)) is not None and found.end() > start


def _sort_keys(words: list[bytes]) -> Iterator[int]:
    """The places of the tokens that are a whole item of an `ORDER BY`, but for any brackets around them."""
    is_sorting = [False]
    for place, word in enumerate(words):
        if word in (b"(", b"[", b"{"):
            is_sorting.append(False)
        elif word in (b")", b"]", b"}"):
            is_sorting = is_sorting[:-1] or [False]
        elif word in _AFTER_ORDER_BY:
            is_sorting[-1] = False
        elif (word == b"by" and words[place - 1] == b"order") or (word == b"," and is_sorting[-1]):
            is_sorting[-1], key = True, place + 1
            while words[key : key + 1] == [b"("]:
                key += 1
            *closers, follower = [*words[key + 1 : 2 * key - place + 1], b""][: key - place]
            if closers == [b")"] * (key - place - 1) and (follower in _AFTER_SORT_KEY or follower == b")"):
                yield key


def _refuse_other_styles(sql: str, parameters: Parameters | None) -> None:
    """Those of other drivers, in SQL that has none of DuckDB's."""
    if isinstance(parameters, Mapping):
        for name in parameters:
            if found := re.search(rf"(?<!:):{re.escape(str(name))}\b|%\({re.escape(str(name))}\)s", sql):
                raise _problem(f"{found[0]} is not a placeholder here", f"write ${name}")
    elif isinstance(parameters, (list, tuple)) and parameters and re.search(r"(?<![\w'])%s\b", sql):
        raise _problem("%s is not a placeholder here", "write ?")


def _values(parameters: Parameters | None, keys: set[int | str]) -> Mapping[Any, object]:
    names = {key for key in keys if isinstance(key, str)}
    count = max((key for key in keys if isinstance(key, int)), default=0)
    if names and count:
        raise _problem("the SQL has both named and numbered parameters", "use only $name, or only ? and $1")
    if isinstance(parameters, Mapping) and not count:
        values = {str(name).lower(): value for name, value in parameters.items()}
        if len(values) < len(parameters):
            raise _problem("two parameters' names differ only in letter case", "rename one")
        if missing := names - values.keys():
            raise _problem(f"there is no value for ${min(missing)}", "add it to the parameters")
        if unused := values.keys() - names:
            raise _problem(f"the SQL has no ${min(unused)}", "leave it out of the parameters")
        return values
    if names:
        raise _problem(f"there is no value for ${min(names)}", "pass the parameters as a dict")
    given: Any = () if parameters is None else parameters
    if isinstance(given, (str, bytes)) or not (isinstance(given, Sequence) or np.ndim(given) > 0):
        raise _problem(f"the parameters are of type {type(given).__name__}", "pass a list or a tuple, as in [value]")
    if len(given) != count:
        cause = f"the SQL takes {count} parameter{'s' * (count != 1)}, and got {len(given)}"
        raise _problem(cause, "pass one value for each ? or $1, and put no quotes around those")
    return dict(enumerate(given, 1))


def _literal(value: object, *, follows_in: bool = False, depth: int = 0) -> str:
    match value := _plain(value):
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case int() | float() | Decimal():
            number = _number(value)
            # Bare, the sign would make a comment of `1 -?`, and would bind more loosely than `::`.
            return f"({number})" if number.startswith("-") else number
        case str():
            parts = ["'" + part.replace("'", "''") + "'" for part in str.split(value, "\0")]
            return parts[0] if len(parts) == 1 else f"({' || chr(0) || '.join(parts)})"
        case bytes():
            return f"from_hex('{value.hex()}')"
        case datetime() if value.utcoffset() is None:
            return f"TIMESTAMP '{datetime.isoformat(value, ' ')}'"
        case datetime():
            return f"TIMESTAMPTZ '{datetime.isoformat(value.astimezone(timezone.utc), ' ')}'"
        case date():
            return f"DATE '{date.isoformat(value)}'"
        case time():
            return f"{'TIME' if value.utcoffset() is None else 'TIMETZ'} '{time.isoformat(value)}'"
        case timedelta():
            return _interval(value)
        case list() | tuple() | range() | set() | frozenset():
            if depth == _MAX_NESTING:
                raise ValueError(f"its lists are nested more than {_MAX_NESTING} deep")
            items = [_literal(item, depth=depth + 1) for item in value]
            # A set's order changes from run to run, and a question that is spelled anew may be charged anew.
            listed = ", ".join(sorted(items) if isinstance(value, (set, frozenset)) else items)
            return f"({listed})" if follows_in and items else f"[{listed}]"
    raise ValueError(f"it is of type {type(value).__name__}")


def _plain(value: Any) -> object:  # noqa: ANN401
    """The value of Python's own that one of NumPy or pandas stands for."""
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, (pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray)):
            return list(value)
        if isinstance(value, (pandas.Timestamp, pandas.Timedelta)):
            plain: Any = _plain_time(value.to_numpy())
            return plain.replace(tzinfo=timezone.utc) if getattr(value, "tzinfo", None) else plain
    if isinstance(value, np.ndarray):
        return list(value) if value.ndim else _plain(value[()])
    if isinstance(value, (np.datetime64, np.timedelta64)):
        return _plain_time(value)
    if isinstance(value, np.floating):
        # By its shortest digits, since a float32 of 0.1 is 0.10000000149 when widened.
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value


def _plain_time(value: np.datetime64[Any] | np.timedelta64[Any]) -> object:
    if np.isnat(value):
        return None
    unit, is_duration = np.datetime_data(value.dtype)[0], isinstance(value, np.timedelta64)
    if is_duration and unit in ("Y", "M", "generic"):
        raise ValueError("it has no fixed length")
    exact = value.astype(f"{value.dtype.char}8[us]") if unit in ("ns", "ps", "fs", "as") else value
    if exact != value:
        raise ValueError("it is finer than a microsecond")
    if isinstance(plain := exact.item(), int):
        raise ValueError("it is outside the years 1 to 9999")
    return plain


def _number(value: int | float | Decimal) -> str:
    if isinstance(value, float):
        digits = float.__repr__(value)
        if not math.isfinite(value):
            return f"CAST('{digits}' AS DOUBLE)"
        # An exponent makes it a DOUBLE to DuckDB. The core SQL reads the same digits exactly.
        return digits if "e" in digits else f"{digits}e0"
    exact = Decimal(value)
    if not exact.is_finite():
        return _number(float(exact))
    if abs(exact.adjusted()) > _MAX_DIGITS:
        raise ValueError(f"it has more than {_MAX_DIGITS} digits")
    return format(exact, "f")


def _interval(value: timedelta) -> str:
    """Whole days stay days, as when DuckDB binds a duration, so they move a time on the wall clock."""
    sign, length = "-" * (value < timedelta(0)), abs(value)
    counts = {"days": length.days, "seconds": length.seconds, "microseconds": length.microseconds}
    parts = [f"{sign}{count} {unit}" for unit, count in counts.items() if count]
    return f"(INTERVAL '{' '.join(parts) or '0 seconds'}')"


def _problem(cause: str, fix: str) -> QueryError:
    return QueryError(f"{cause}\n  fix: {fix}")
