"""PostgreSQL's SQL in DuckDB's. Only what DuckDB lacks or reads differently changes, and the rest stays as typed."""

from __future__ import annotations

import re
from dataclasses import replace

from veilsum.console.postgres import _templates
from veilsum.console.postgres._arguments import elements
from veilsum.console.postgres._operands import constant, operand_start
from veilsum.console.postgres._patterns import with_patterns
from veilsum.console.postgres._problems import UNSUPPORTED, Problem
from veilsum.console.postgres._rounding import NUMERIC_NAMES
from veilsum.console.postgres._settings import DATABASE, USER, Settings, version
from veilsum.console.postgres._syntax import Node, at, parsed, printed, quoted, split
from veilsum.console.postgres._zones import with_zones, zone

_NAMES = {"current_user": USER, "session_user": USER, "current_schema": "public", "current_catalog": DATABASE}
_INTERVAL_UNITS = ["years", "months", "weeks", "days", "hours", "mins", "secs"]

# Times this, a number keeps all of its digits and gains room for more, and text is refused.
_WIDE_ONE = "CAST(1 AS DECIMAL(19, 0))"


def translated(nodes: list[Node], settings: Settings) -> list[Node]:
    done: list[Node] = []
    nodes = with_patterns(nodes)
    for place, node in enumerate(nodes):
        if at(done, len(done) - 1).key == "." and at(done, len(done) - 2).identifier == "pg_catalog":
            node = replace(node, lead=done[-2].lead)
            del done[-2:]
        before, after = at(done, len(done) - 1), at(nodes, place + 1)
        if node.key == "[" and before.identifier in NUMERIC_NAMES and at(done, len(done) - 2).key == "::":
            start = operand_start(done, len(done) - 3)
            done[start:] = [Node("sql", _numerics(done[start:-2]), done[start].lead)]
        elif node.kind == "string" and before.identifier in NUMERIC_NAMES:
            done[-1] = Node("sql", _numeric([node]), before.lead)
        elif node.kind == "group":
            done.append(replace(node, children=translated(node.children, settings)))
            if node.key == "(" and at(done, len(done) - 3).key != "." and (sql := _call(before, done[-1], settings)):
                done[-2:] = [Node("sql", sql, before.lead)]
        elif before.key == "::" and node.key == "float" and after.key != "(":
            done.append(replace(node, text="DOUBLE"))
        elif before.key == "::" and node.identifier in NUMERIC_NAMES and after.key not in ("(", "["):
            start = operand_start(done, len(done) - 2)
            done[start:] = [Node("sql", _numeric(done[start:-1]), done[start].lead)]
        elif after.key == "::" and at(nodes, place + 3).key == "[" and (items := _list(node)):
            done.append(Node("sql", items, node.lead))
        elif node.key in _NAMES and before.key not in (".", "as") and after.key not in ("(", "."):
            done.append(Node("sql", quoted(_NAMES[node.key]), node.lead))
        else:
            done.append(node)
    return with_zones(done)


def _call(function: Node, brackets: Node, settings: Settings) -> str | None:
    arguments = split(brackets.children) if brackets.children else []
    texts = [printed(argument).strip() for argument in arguments]
    match function.key, len(arguments):
        case "cast" | "try_cast", 1 if len(parts := split(arguments[0], "as")) == 2:
            operand, target = parts[0], [node.identifier or node.key for node in parts[1]]
            if target == ["float"]:
                return f"{function.text}({printed(operand)} AS DOUBLE)"
            if function.key == "cast" and target and target[0] in NUMERIC_NAMES and target[1:] in ([], ["["]):
                return _numerics(operand) if target[1:] else _numeric(operand)
        case "to_char", 2:
            return _templates.to_char(texts[0], constant(arguments[1]))
        case "to_timestamp" | "to_date", 2:
            kind = "DATE" if function.key == "to_date" else "TIMESTAMPTZ"
            return _templates.to_time(kind, texts[0], constant(arguments[0]), constant(arguments[1]))
        case "timezone", 2:
            return f"{function.text}({zone(arguments[0])}, {texts[1]})"
        case "date_trunc", 3:
            place, moment = zone(arguments[2]), f"CAST({texts[1]} AS TIMESTAMPTZ)"
            return f"timezone({place}, date_trunc({texts[0]}, timezone({place}, {moment})))"
        case "date_bin", 3:
            # The CASE gives a bare string the type of the time. DuckDB would take it for the name of a zone.
            is_bare = constant(arguments[2]) is not None
            origin = f"CASE WHEN false THEN {texts[1]} ELSE {arguments[2][0].text} END" if is_bare else texts[2]
            return f"time_bucket(CAST({texts[0]} AS INTERVAL), {texts[1]}, {origin})"
        case "div", 2:
            return f"trunc(({texts[0]}) // ({texts[1]}))"
        case "make_interval", count if count:
            return _interval(arguments)
        case "any" | "all", 1 if len(arguments[0]) == 1 and (items := _list(arguments[0][0])):
            return f"{function.text}({items})"
        case "btrim", _:
            return f"trim({', '.join(texts)})"
        case "current_setting", 1 if (name := constant(arguments[0])) is not None:
            return quoted(settings.get(name)[1])
        case "current_setting", 2 if (name := constant(arguments[0])) is not None:
            known = {known.lower(): quoted(value) for known, value in settings.all().items()}
            return known.get(name.lower(), "NULL")
        case "version", 0:
            return quoted(version())
        case "current_schema" | "current_database", 0:
            return quoted(_NAMES.get(function.key, DATABASE))
    return None


def _list(array: Node) -> str | None:
    """DuckDB's spelling of a constant such as `'{a,b}'`."""
    try:
        return f"[{', '.join('NULL' if item is None else quoted(item) for item in elements(array.string or ''))}]"
    except ValueError:
        return None


def _numeric(operand: list[Node]) -> str:
    """DuckDB's own `numeric` has three decimals."""
    text = constant(operand)
    if text is not None and re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", text, re.IGNORECASE):
        return f"({text.strip()} * {_WIDE_ONE})"
    sql = printed(operand).strip()
    return f"({sql} * {_WIDE_ONE})" if operand_start(operand, len(operand) - 1) == 0 else f"(({sql}) * {_WIDE_ONE})"


def _numerics(operand: list[Node]) -> str:
    """A `numeric[]`."""
    nodes = parsed((constant(operand) and _list(operand[0])) or printed(operand))
    match [node.key for node in nodes]:
        case ["null"]:
            return "CAST(NULL AS DECIMAL[])"
        case ["["] | ["array", "["]:
            return f"[{', '.join(_numeric(item) for item in split(nodes[-1].children) if item)}]"
    raise Problem(UNSUPPORTED, "only a list that is written out can be cast to numeric[] here", "use numeric(p, s)[]")


def _interval(arguments: list[list[Node]]) -> str | None:
    terms = []
    for position, argument in enumerate(arguments):
        is_named = at(argument, 1).key in ("=>", ":=")
        unit = argument[0].key if is_named else "".join(_INTERVAL_UNITS[position : position + 1])
        if unit not in _INTERVAL_UNITS:
            return None
        terms.append(f"INTERVAL '1 {unit}' * ({printed(argument[2:] if is_named else argument)})")
    return f"({' + '.join(terms)})"
