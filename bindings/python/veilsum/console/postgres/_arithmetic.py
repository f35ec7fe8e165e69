"""Division and rounding, where DuckDB would give another number than PostgreSQL, or a number in place of an error."""

from __future__ import annotations

import re
from collections.abc import Callable, Set
from dataclasses import replace

from veilsum.console.postgres._operands import operand_end, operand_start
from veilsum.console.postgres._problems import PAST_A_LIMIT, UNSUPPORTED, Problem
from veilsum.console.postgres._syntax import Node, at, levels, parsed, printed, split

NUMERIC_NAMES = ("numeric", "decimal", "dec")

_INTEGER_TYPES = {"int", "integer", "bigint", "smallint", "int2", "int4", "int8"}
_INTEGER_FUNCTIONS = set("count row_number rank dense_rank ntile length char_length strpos position".split())
_TYPE_KEEPERS = set("min max abs mod nullif coalesce least greatest".split())
_AGGREGATES = {"sum", "avg", "count", "min", "max", "count_if"}

# A check repeats its operand, so nested ones multiply a statement's length.
_MAX_OPERAND_LENGTH = 20_000


def refuse_integer_division(statement: list[Node], integer_columns: Callable[[], set[str]]) -> None:
    """Types are judged by spelling and by name. That is enough to refuse by, but not to drop a remainder by."""
    if not any(node.key == "/" for nodes in levels(statement) for node in nodes):
        return
    names = integer_columns()
    for nodes in reversed(list(levels(statement))):
        for place, node in enumerate(nodes):
            if node.key == "as" and (alias := at(nodes, place + 1).identifier):
                is_integer = _is_integer(_chain_before(nodes, place, "+-*/%"), names)
                names = names | {alias} if is_integer else names
    for nodes in levels(statement):
        for place in _divisions(nodes, "/"):
            divisor = nodes[place + 1 : operand_end(nodes, place + 1, "^")]
            if _is_zero(divisor):
                continue
            if _is_integer(_chain_before(nodes, place, "*/%^"), names) and _is_integer(divisor, names):
                cause = "/ between integers drops the remainder in PostgreSQL, and would keep it here"
                raise Problem(UNSUPPORTED, cause, "write a::numeric / b to keep it, or div(a, b) to drop it")


def checked(nodes: list[Node], *, only_totals: bool = False) -> list[Node]:
    """A zero divisor fails, and a `numeric` is rounded by its decimal digits even if DuckDB holds it as a float.

    A `SELECT` from `readings` has `only_totals` checked. The core works out the rest exactly, and cannot fail for one
    reading, as no server sees one.
    """
    if any(node.key == "select" for node in nodes) or at(nodes, 0).key == "from":
        only_totals = any(
            node.identifier == "readings" and at(nodes, place - 1).key in ("from", "join", ",", ".")
            for place, node in enumerate(nodes)
        )
    nodes = [replace(node, children=checked(node.children, only_totals=only_totals)) for node in nodes]
    for place in reversed(_divisions(nodes, "/", "%")):
        end = operand_end(nodes, place + 1, "^")
        divisor = nodes[place + 1 : end]
        if _is_zero(divisor):
            raise Problem("22012", "division by zero", "divide by another number")
        is_safe = re.fullmatch(r"[\d.]*[1-9][\d.]*", printed(divisor).strip())
        if divisor and not is_safe and (not only_totals or _mentions(divisor, _AGGREGATES)):
            sql, dividend = _repeatable(divisor), _repeatable(_chain_before(nodes, place, "*/%^"))
            fails = f"{sql} = 0 AND {dividend} IS NOT NULL"
            nodes[place + 1 : end] = parsed(f" (CASE WHEN {fails} THEN error('division by zero') ELSE {sql} END)")
    for function, brackets in zip(nodes, nodes[1:], strict=False):
        if function.key in ("round", "trunc") and brackets.key == "(":
            value = split(brackets.children)[0]
            if _mentions(value, set(NUMERIC_NAMES)) and (not only_totals or _mentions(value, _AGGREGATES)):
                brackets.children[: len(value)] = parsed(_decimal(_repeatable(value)))
    return nodes


def _decimal(sql: str) -> str:
    """PostgreSQL makes a `numeric` of a float's first 15 digits."""
    digits = f"CASE typeof({sql}) WHEN 'DOUBLE' THEN printf('%.15g', {sql}::DOUBLE) ELSE {sql}::VARCHAR END"
    return f"CAST({digits} AS DECIMAL(38, 18))"


def _repeatable(operand: list[Node]) -> str:
    if len(sql := printed(operand)) > _MAX_OPERAND_LENGTH:
        raise Problem(PAST_A_LIMIT, "a division or a rounded value is too long or too deeply nested", "simplify it")
    return f"({sql})"


def _is_zero(operand: list[Node]) -> bool:
    return len(operand) == 1 and operand[0].kind == "number" and not operand[0].text.strip("0.")


def _mentions(operand: list[Node], words: Set[str]) -> bool:
    return any(node.identifier in words for nodes in levels(operand) for node in nodes)


def _divisions(nodes: list[Node], *operators: str) -> list[int]:
    """Their places. DuckDB's own `//` is not one."""
    return [
        place
        for place, node in enumerate(nodes)
        if node.key in operators and "/" not in (at(nodes, place - 1).key, at(nodes, place + 1).key)
    ]


def _chain_before(nodes: list[Node], end: int, operators: str) -> list[Node]:
    """The operands just before `end` that these `operators` join."""
    start = operand_start(nodes, end - 1)
    while start > 1 and nodes[start - 1].key in set(operators) and nodes[start - 2].kind != "symbol":
        if nodes[start - 2].key == "select":
            break
        start = operand_start(nodes, start - 2)
    return nodes[start:end]


def _is_integer(nodes: list[Node], names: Set[str]) -> bool:
    place = 0
    while True:
        end = operand_end(nodes, place)
        if not _is_integer_operand([node for node in nodes[place:end] if node.key not in ("+", "-")], names):
            return False
        if at(nodes, end).key not in ("+", "-", "*", "/", "%"):
            return end == len(nodes)
        place = end + 1


def _is_integer_operand(nodes: list[Node], names: Set[str]) -> bool:
    *uncast, last = split(nodes, "::")
    if uncast:
        return at(last, len(last) - 1).identifier in _INTEGER_TYPES
    first, arguments = at(nodes, 0), at(nodes, 1).children
    if at(nodes, 1).key == "(" and first.key != "case":
        if first.key == "cast":
            return at(arguments, len(arguments) - 1).identifier in _INTEGER_TYPES
        if first.key in _TYPE_KEEPERS:
            return all(_is_integer(argument, names) for argument in split(arguments))
        # The sum of a bigint, which every integer column is here, is a numeric.
        is_tally = first.key == "sum" and _is_integer(arguments, set())
        return is_tally or first.key in _INTEGER_FUNCTIONS
    if first.key == "case":
        starts = [place + 1 for place, node in enumerate(nodes) if node.key in ("then", "else")]
        return all(_is_integer(nodes[start : operand_end(nodes, start, *"+-*/%^")], names) for start in starts)
    if first.key == "(":
        return _is_integer(first.children, names)
    return first.text.isdigit() or at(nodes, len(nodes) - 1).identifier in names
