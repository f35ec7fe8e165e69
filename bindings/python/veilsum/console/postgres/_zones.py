"""Names of time zones. Unlike DuckDB, PostgreSQL puts `UTC+2` west of Greenwich, and gives `CET` no summer time."""

from __future__ import annotations

import re

from veilsum.console.postgres._operands import constant, operand_end
from veilsum.console.postgres._problems import UNSUPPORTED, Problem
from veilsum.console.postgres._syntax import Node, parsed, printed, quoted

_AGREED = "(?i)^(UTC|GMT|[a-z]+/.+)$"
_HOURS_WEST = re.compile(r"(?:UTC|GMT)?([-+]?\d\d?)(?::00)?", re.IGNORECASE)
_FIX = "name a place, such as 'Europe/Paris'"


def with_zones(nodes: list[Node]) -> list[Node]:
    """One level of brackets, with `zone` applied after each `AT TIME ZONE`."""
    nodes = list(nodes)
    for start in reversed(range(3, len(nodes))):
        if [node.key for node in nodes[start - 3 : start]] == ["at", "time", "zone"]:
            end = operand_end(nodes, start)
            nodes[start:end] = [Node("sql", zone(nodes[start:end]), nodes[start].lead or " ")]
            if _ends_in_date(nodes[max(start - 5, 0) : start - 3]):
                # PostgreSQL takes it as midnight in the task's zone, and DuckDB as midnight in the other.
                nodes[start - 3 : start - 3] = parsed("::TIMESTAMPTZ")
    return nodes


def _ends_in_date(nodes: list[Node]) -> bool:
    match [node.key for node in nodes]:
        case ["::", "date"] | ["date", ""] | [*_, "current_date"]:
            return True
        case ["cast", "("]:
            return [node.key for node in nodes[1].children[-2:]] == ["as", "date"]
    return False


def zone(nodes: list[Node]) -> str:
    """SQL for the zone that PostgreSQL would take `nodes` to name."""
    sql = printed(nodes).strip()
    if (name := constant(parsed(sql))) is None:
        refusal = f"error({quoted(f'a time zone that is not a constant must be UTC, or {_FIX}')})"
        return f"(CASE WHEN NOT regexp_matches({sql}, '{_AGREED}') THEN {refusal} ELSE {sql} END)"
    if re.match(_AGREED, name):
        return sql
    if (hours := _HOURS_WEST.fullmatch(name)) and -14 <= int(hours[1]) <= 12:
        return f"'Etc/GMT{int(hours[1]):+}'"
    raise Problem(UNSUPPORTED, f"the time zone {name!r} is not a place, UTC or a whole number of hours", _FIX)
