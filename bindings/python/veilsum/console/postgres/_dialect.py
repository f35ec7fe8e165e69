"""PostgreSQL's SQL in DuckDB's. Only what DuckDB lacks or reads differently changes, and the rest stays as typed."""

from __future__ import annotations

import re
from dataclasses import replace

from veilsum.console.postgres import _templates
from veilsum.console.postgres._arguments import elements
from veilsum.console.postgres._settings import DATABASE, USER, Settings, version
from veilsum.console.postgres._syntax import Node, at, printed, quoted, split

_NAMES = {"current_user": USER, "session_user": USER, "current_schema": "public", "current_catalog": DATABASE}
_INTERVAL_UNITS = ["years", "months", "weeks", "days", "hours", "mins", "secs"]

# A bracket after one of these holds an operand, where after any other word it holds a function's arguments.
_BEFORE_OPERANDS = set(
    "select distinct all where and or not when then else case by on having qualify between like ilike in from limit "
    "offset zone".split()
)


def translated(nodes: list[Node], settings: Settings) -> list[Node]:
    done: list[Node] = []
    for place, node in enumerate(nodes):
        if at(done, len(done) - 1).key == "." and at(done, len(done) - 2).identifier == "pg_catalog":
            node = replace(node, lead=done[-2].lead)
            del done[-2:]
        before, after = at(done, len(done) - 1), at(nodes, place + 1)
        if node.kind == "group":
            done.append(replace(node, children=translated(node.children, settings)))
            if node.key == "(" and at(done, len(done) - 3).key != "." and (sql := _call(before, done[-1], settings)):
                done[-2:] = [Node("sql", sql, before.lead)]
        elif before.key == "::" and node.key == "float" and after.key != "(":
            done.append(replace(node, text="DOUBLE"))
        elif before.key == "::" and node.identifier in ("numeric", "decimal") and after.key not in ("(", "["):
            start = _operand_start(done, len(done) - 2)
            done[start:] = [Node("sql", _numeric(done[start:-1]), done[start].lead)]
        elif after.key == "::" and at(nodes, place + 3).key == "[" and (items := _list(node)):
            done.append(Node("sql", items, node.lead))
        elif node.key in _NAMES and before.key not in (".", "as") and after.key not in ("(", "."):
            done.append(Node("sql", quoted(_NAMES[node.key]), node.lead))
        elif (
            before.key in ("like", "ilike") and "\\" in (node.string or "") and after.key not in ("escape", "||", "::")
        ):
            done.append(Node("sql", f"{node.text} ESCAPE '\\'", node.lead))
        else:
            done.append(node)
    return done


def _call(function: Node, brackets: Node, settings: Settings) -> str | None:
    arguments = split(brackets.children) if brackets.children else []
    texts = [printed(argument).strip() for argument in arguments]
    match function.key, len(arguments):
        case "cast" | "try_cast", 1 if len(arguments[0]) > 2 and arguments[0][-2].key == "as":
            *operand, _, target = arguments[0]
            if target.key == "float":
                return f"{function.text}({printed(operand)} AS DOUBLE)"
            return _numeric(operand) if function.key == "cast" and target.identifier in ("numeric", "decimal") else None
        case "to_char", 2:
            return _templates.to_char(texts[0], _constant(arguments[1]))
        case "to_timestamp" | "to_date", 2:
            kind = "DATE" if function.key == "to_date" else "TIMESTAMPTZ"
            return _templates.to_time(kind, texts[0], _constant(arguments[0]), _constant(arguments[1]))
        case "date_trunc", 3:
            return f"timezone({texts[2]}, date_trunc({texts[0]}, timezone({texts[2]}, {texts[1]})))"
        case "date_bin", 3:
            return f"time_bucket(CAST({texts[0]} AS INTERVAL), {texts[1]}, {texts[2]})"
        case "make_interval", count if count:
            return _interval(arguments)
        case "any" | "all", 1 if len(arguments[0]) == 1 and (items := _list(arguments[0][0])):
            return f"{function.text}({items})"
        case "btrim", _:
            return f"trim({', '.join(texts)})"
        case "current_setting", 1 if (name := _constant(arguments[0])) is not None:
            return quoted(settings.get(name)[1])
        case "current_setting", 2 if (name := _constant(arguments[0])) is not None:
            known = {known.lower(): quoted(value) for known, value in settings.all().items()}
            return known.get(name.lower(), "NULL")
        case "version", 0:
            return quoted(version())
        case "current_schema" | "current_database", 0:
            return quoted(_NAMES.get(function.key, DATABASE))
    return None


def _constant(nodes: list[Node]) -> str | None:
    is_text = [node.key for node in nodes[1:]] in ([], ["::", "text"], ["::", "varchar"])
    return at(nodes, 0).string if is_text else None


def _list(array: Node) -> str | None:
    """DuckDB's spelling of a constant such as `'{a,b}'`."""
    try:
        return f"[{', '.join('NULL' if item is None else quoted(item) for item in elements(array.string or ''))}]"
    except ValueError:
        return None


def _numeric(operand: list[Node]) -> str:
    """DuckDB's `numeric` has three decimals. Times 1, a number keeps all of its own, and text is refused."""
    text = _constant(operand)
    if text is not None and re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", text, re.IGNORECASE):
        return f"({text})"
    sql = printed(operand).strip()
    return f"({sql} * 1)" if _operand_start(operand, len(operand) - 1) == 0 else f"(({sql}) * 1)"


def _operand_start(nodes: list[Node], place: int) -> int:
    """Where the operand of a `::` begins, if it ends at `place`."""
    while place > 0:
        node, before = nodes[place], nodes[place - 1]
        if node.key == "end" and before.key != ".":
            depth = 1
            while depth and place > 0:
                place -= 1
                depth += {"end": 1, "case": -1}.get(nodes[place].key, 0)
            break
        if before.key in (".", "::", "over", "filter") and place > 1:
            place -= 2
        elif (at(nodes, place - 2).key, before.key) == ("within", "group") and place > 2:
            place -= 3
        elif node.kind == "group" and before.identifier and before.key not in _BEFORE_OPERANDS:
            place -= 1
        elif (node.key == "[" and before.kind == "group") or (before.key, node.key) == ("double", "precision"):
            place -= 1
        else:
            break
    return max(place, 0)


def _interval(arguments: list[list[Node]]) -> str | None:
    terms = []
    for position, argument in enumerate(arguments):
        is_named = at(argument, 1).key in ("=>", ":=")
        unit = argument[0].key if is_named else "".join(_INTERVAL_UNITS[position : position + 1])
        if unit not in _INTERVAL_UNITS:
            return None
        terms.append(f"INTERVAL '1 {unit}' * ({printed(argument[2:] if is_named else argument)})")
    return f"({' + '.join(terms)})"
