"""Resolved expressions as text in the core SQL. The core itself says which of them it can evaluate."""

from __future__ import annotations

import functools
from collections.abc import Callable
from decimal import Decimal

from veilsum import _native
from veilsum._schema import Schema
from veilsum._sql import tree
from veilsum._sql.database import Workspace, is_aggregate, is_volatile
from veilsum._sql.literals import NoLiteralError, literal
from veilsum._sql.refusals import UnanswerableError
from veilsum._sql.rows import UNNESTING, Rows
from veilsum._sql.tree import READING, Node
from veilsum.errors import QueryError

_COMPARISONS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
    "COMPARE_NOT_DISTINCT_FROM": "IS NOT DISTINCT FROM",
}

_OPERATORS = {"~~": "LIKE", "!~~": "NOT LIKE", "~~*": "ILIKE", "!~~*": "NOT ILIKE"} | {
    own: own for own in ["+", "-", "*", "/", "//", "%", "||", "^", "**"]
}

_FORMS = {
    "OPERATOR_NOT": "(NOT {first})",
    "OPERATOR_IS_NULL": "({first} IS NULL)",
    "OPERATOR_IS_NOT_NULL": "({first} IS NOT NULL)",
    "OPERATOR_COALESCE": "coalesce({first}, {rest})",
    "COMPARE_IN": "({first} IN ({rest}))",
    "COMPARE_NOT_IN": "({first} NOT IN ({rest}))",
}

_SYNONYMS = {"mean": "avg", "favg": "avg", "fsum": "sum", "kahan_sum": "sum", "sumkahan": "sum"}


class CoreSql:
    """For one block's rows."""

    def __init__(self, workspace: Workspace, rows: Rows, core: _native.Core, schema: Schema) -> None:
        self._workspace, self._rows, self._core = workspace, rows, core
        self._secrets = {column.name for column in schema.columns if column.role in {"measure", "stream"}}
        self._constants: dict[str, str] = {}
        self._key = functools.cache(core.key)

    def is_secret(self, expression: Node) -> bool:
        """Whether it uses what nobody can list: a measure's values, or the streams."""
        columns = self._rows.columns_in(expression)
        return any(table == READING and name in self._secrets for table, name, *_ in columns)

    def plain(self, expression: Node) -> str | None:
        """Its text, if the core might know every part of it."""
        try:
            return self._plain(expression)
        except NoLiteralError:
            return None

    def key(self, expression: Node) -> tuple[str, str, bool] | None:
        """If the core can group by it: its text, the side that it depends on, and whether its values come exactly."""
        text = self.plain(expression)
        found = None if text is None else self._key(text)
        return None if text is None or found is None else (text, *found)

    def can_answer(self, aggregate: Node) -> bool:
        text = self.plain(aggregate)
        try:
            return bool(text and self._core.columns(f"SELECT {text} FROM readings"))
        except QueryError:
            return False

    def mixed(self, expression: Node, stand_in: Callable[[Node], str]) -> str:
        """Its text, with a stand-in for each largest public part that the core cannot evaluate."""
        if self.is_secret(expression):
            if expression.get("function_name") == "/":
                # As a factor it can be rounded, where the divisors' common multiple would not fit 64 bits.
                dividend, divisor = tree.arguments(expression)
                if self._rows.uses(divisor) and not self.is_secret(divisor) and not self.key(divisor):
                    reciprocal = self._workspace.template("1 / nullif($1, 0)", divisor)
                    return f"({self.mixed(dividend, stand_in)} * {stand_in(reciprocal)})"
            return self._printed(expression, lambda part: self.mixed(part, stand_in))
        if not self._rows.uses(expression):
            return self._constant(expression)
        key = self.key(expression)
        return key[0] if key else stand_in(expression)

    def _plain(self, expression: Node) -> str:
        if self._rows.uses(expression) or is_aggregate(expression):
            return self._printed(expression, self._plain)
        return self._constant(expression)

    def _constant(self, expression: Node) -> str:
        match expression.get("literal"):
            case {"kind": "INTEGER" | "NUMERIC", "text": str(text)} if "e" not in text.lower():
                return format(Decimal(text), "f")
            case {"kind": "STRING", "text": text}:
                return literal(text)
        # The core's fractions are exact, so 2 / 3 must be one on both sides of a comparison.
        if expression["class"] == "FUNCTION" and _is_fraction(expression):
            return self._printed(expression, self._constant)
        # Inside a subquery or a lambda, a part without these rows' columns may still differ from row to row.
        if any(map(_varies, tree.own_parts(expression))):
            raise NoLiteralError
        if (known := tree.fingerprint(expression)) not in self._constants:
            try:
                value = self._workspace.fetch(tree.select([expression]), 1).column(0)[0].as_py()
            except OverflowError as error:
                raise NoLiteralError from error
            except UnanswerableError as error:
                raise (NoLiteralError() if any(map(tree.is_column, tree.walk(expression))) else error) from None
            self._constants[known] = literal(value)
        return self._constants[known]

    def _printed(self, node: Node, text: Callable[[Node], str]) -> str:
        kind = node["type"]
        match node["class"]:
            case "COLUMN_REF" if node["column_names"][0] == READING:
                return tree.quoted(node["column_names"][1])
            case "COMPARISON" if kind in _COMPARISONS:
                return f"({text(node['left'])} {_COMPARISONS[kind]} {text(node['right'])})"
            case "CONJUNCTION":
                return "(" + f" {kind.removeprefix('CONJUNCTION_')} ".join(map(text, node["children"])) + ")"
            case "BETWEEN":
                return f"({text(node['input'])} BETWEEN {text(node['lower'])} AND {text(node['upper'])})"
            case "OPERATOR" if kind in _FORMS:
                first, *rest = map(text, node["children"])
                return _FORMS[kind].format(first=first, rest=", ".join(rest or ["NULL"]))
            case "CASE":
                checks = [f"WHEN {text(own['when_expr'])} THEN {text(own['then_expr'])}" for own in node["case_checks"]]
                return f"CASE {' '.join(checks)} ELSE {text(node['else_expr'])} END"
            case "CAST" if not node["try_cast"]:
                return f"CAST({text(node['child'])} AS {_type(node['type_expr'])})"
            case "FUNCTION" if not node["schema"] and not any(own["name"] for own in node["arguments"]):
                return _call(node, text)
        raise NoLiteralError


def _is_fraction(node: Node) -> bool:
    if node["class"] == "CONSTANT":
        return node["literal"]["kind"] in {"INTEGER", "NUMERIC"}
    return node.get("function_name") in {"+", "-", "*", "/"} and all(map(_is_fraction, tree.arguments(node)))


def _varies(node: Node) -> bool:
    """Whether a value cannot stand for it."""
    is_many = node.get("function_name") in UNNESTING
    return is_many or node.get("class") in {"WINDOW", "COLLATE"} or is_aggregate(node) or is_volatile(node)


def function_name(call: Node) -> str:
    return str(_SYNONYMS.get(call["function_name"], call["function_name"]))


def aggregate_text(call: Node, arguments: list[str], conditions: list[str]) -> str:
    name, listed = (
        ("count", "*") if function_name(call) == "count_star" else (function_name(call), ", ".join(arguments))
    )
    text = f"{name}({'DISTINCT ' if call['distinct'] else ''}{listed})"
    return f"{text} FILTER (WHERE {' AND '.join(conditions)})" if conditions else text


def _call(call: Node, text: Callable[[Node], str]) -> str:
    name, operands = call["function_name"], [text(own) for own in tree.arguments(call)]
    if is_aggregate(call):
        return aggregate_text(call, operands, [text(own) for own in tree.conjuncts(call["filter"])])
    if name in _OPERATORS:
        return f"({name} {operands[0]})" if len(operands) == 1 else f"({operands[0]} {_OPERATORS[name]} {operands[1]})"
    if not name.isidentifier():
        raise NoLiteralError
    return f"{name}({', '.join(operands)})"


def _type(node: Node) -> str:
    sizes = [own.get("literal", {}).get("text", "") for own in node["children"]]
    if not all(size.isdigit() for size in sizes) or not node["type_name"].replace(" ", "_").isidentifier():
        raise NoLiteralError
    return str(node["type_name"] + (f"({', '.join(sizes)})" if sizes else ""))
