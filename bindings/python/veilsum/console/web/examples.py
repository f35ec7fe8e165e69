"""Example queries, made from the task so that they run in its mode."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa

from veilsum._schema import Column, Schema
from veilsum._session import Session
from veilsum._terms import Terms
from veilsum.console.web.explanation import Explanation
from veilsum.console.web.fields import Json
from veilsum.console.web.identifiers import identifier
from veilsum.errors import Error

_DAY = timedelta(days=1)
_DAYS_SEARCHED = 4096
_MAX_GROUPS = 24


class Examples:
    def __init__(self, session: Session, default_request: str | None) -> None:
        self._session, self._request = session, default_request or session.schema.example_request
        self._last_day_as_of: dict[date, date] = {}

    def all(self) -> Json:
        schema = self._session.schema
        window = self._window(schema) if schema.is_noisy else []
        return {"examples": [{"name": name, "sql": sql} for name, sql in _examples(schema, window)]}

    def _window(self, schema: Schema) -> list[str]:
        """The last week that has readings, or seven rounds if they are longer."""
        end = self._last_day(datetime.now(ZoneInfo(schema.zone)).date()) + _DAY
        return [_between(end - 7 * max(schema.step, _DAY), end)]

    def _last_day(self, today: date) -> date:
        """Searches with `EXPLAIN`, once a day. Yesterday stands in while there is no server or no reading."""

        def has_readings_since(days_ago: int) -> bool:
            sql = f"SELECT COUNT(*) FROM readings WHERE {_between(today - days_ago * _DAY, today)}"
            return not Explanation(self._session, sql, Terms(self._request, Decimal("0.001"))).has_no_readings

        try:
            if today not in self._last_day_as_of and has_readings_since(_DAYS_SEARCHED):
                days_ago = bisect.bisect_left(range(_DAYS_SEARCHED), True, lo=1, key=has_readings_since)
                self._last_day_as_of = {today: today - days_ago * _DAY}
        except Error:
            pass
        return self._last_day_as_of.get(today, today - _DAY)


def _between(start: date, end: date) -> str:
    return f"time >= '{start}' AND time < '{end}'"


def _examples(schema: Schema, window: list[str]) -> Iterator[tuple[str, str]]:
    def select(outputs: list[str], keys: int, known: Column | None = None) -> str:
        # In dp mode NULL has a row whether or not any stream is in it, and that row is usually all noise.
        conditions = [*window, f"{identifier(known.name)} IS NOT NULL"] if known and schema.is_noisy else window
        lines = [f"SELECT {', '.join(outputs)}", "FROM readings"]
        lines += [f"WHERE {' AND '.join(conditions)}"] if conditions else []
        return "\n".join([*lines, "GROUP BY ALL ORDER BY ALL"] if keys else lines)

    taken = {column.name.lower() for column in schema.columns}

    def named(expression: str, name: str) -> str:
        """An alias may not shadow a column."""
        while name.lower() in taken:
            name += "_"
        return f"{expression} AS {identifier(name)}"

    day, streams = named("time::date", "day"), named("COUNT(DISTINCT stream)", "streams")
    groups = sorted(filter(_is_small_group, schema.columns), key=lambda column: not column.categories)
    measures = [column for column in schema.columns if column.role == "measure"]
    for measure in measures[:1]:
        name = identifier(measure.name)
        total = named(f"SUM({name})", f"total_{measure.name}")
        for group in groups[:1]:
            outputs = [day, identifier(group.name), total]
            yield f"Daily {measure.name} by {group.name}", select(outputs, 2, group)
        # Weighted consent has no means.
        is_mean = schema.example_request is None
        value = named(f"round(AVG({name}), 2)", f"mean_{measure.name}") if is_mean else total
        for group in groups[:2]:
            title = f"{'Mean' if is_mean else 'Total'} {measure.name} by {group.name}"
            yield title, select([identifier(group.name), value], 1, group)
        if schema.step <= timedelta(hours=1):
            yield f"{measure.name} by hour of the day", select([named("hour(time)", "hour_of_day"), value], 1)
        for flag in [column for column in groups if column.type == pa.bool_()][:1]:
            share = named(f"SUM({name}) FILTER (WHERE {identifier(flag.name)})", f"{measure.name}_with_{flag.name}")
            yield f"Daily {measure.name} with {flag.name}", select([day, share], 1)
    for measure in measures[:3]:
        total = named(f"SUM({identifier(measure.name)})", f"total_{measure.name}")
        yield f"Daily {measure.name}", select([day, total], 1)
    for measure in [column for column in measures if column.buckets][:1]:
        yield f"Histogram of {measure.name}", select([f"histogram({identifier(measure.name)})"], 0)
    for group in [column for column in groups if column.role == "attribute"][:1]:
        yield f"Streams by {group.name}", select([identifier(group.name), streams], 1, group)
    yield "Streams that reported each day", select([day, streams], 1)


def _is_small_group(column: Column) -> bool:
    if column.role not in ("attribute", "dimension"):
        return False
    size = column.range[1] - column.range[0] + 1 if column.range else len(column.categories)
    return size <= _MAX_GROUPS
