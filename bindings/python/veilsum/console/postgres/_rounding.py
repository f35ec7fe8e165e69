"""Rounding a `numeric` by its decimal digits, as PostgreSQL does, even if DuckDB holds it as a float."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from veilsum.console.postgres._problems import PAST_A_LIMIT, Problem
from veilsum.console.postgres._syntax import Node, at, levels, parsed, printed, split

NUMERIC_NAMES = ("numeric", "decimal", "dec")

_AGGREGATES = {"sum", "avg", "count", "min", "max", "count_if"}

# Each rounding repeats its operand, so nested ones multiply a statement's length.
_MAX_OPERAND_LENGTH = 20_000


def with_exact_rounding(nodes: list[Node], *, only_totals: bool = False) -> list[Node]:
    """In a `SELECT` from `readings` it changes `only_totals`, as the core works out the rest exactly."""
    if any(node.key == "select" for node in nodes) or at(nodes, 0).key == "from":
        only_totals = any(
            node.identifier == "readings" and at(nodes, place - 1).key in ("from", "join", ",", ".")
            for place, node in enumerate(nodes)
        )
    nodes = [replace(node, children=with_exact_rounding(node.children, only_totals=only_totals)) for node in nodes]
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
        raise Problem(PAST_A_LIMIT, "a rounded value is too long or too deeply nested", "simplify it")
    return f"({sql})"


def _mentions(operand: list[Node], words: Set[str]) -> bool:
    return any(node.identifier in words for nodes in levels(operand) for node in nodes)
