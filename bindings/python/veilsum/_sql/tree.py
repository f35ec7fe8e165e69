"""DuckDB's syntax tree, as its JSON gives it. Expressions have a `class`; queries and tables have only a `type`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

Node: TypeAlias = dict[str, Any]

READINGS = "readings"

# The alias of `readings` in resolved expressions.
READING = "§reading"

_QUERIES = ("SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE")


def is_query(node: Node) -> bool:
    return node.get("type") in _QUERIES


def is_table(node: Node) -> bool:
    return node.get("type") == "BASE_TABLE"


def is_column(node: Node) -> bool:
    return node.get("class") == "COLUMN_REF"


def walk(node: Node, enters: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """`node` and all that it holds, parents first. It yields a node that it does not enter."""
    pending: list[Any] = [node]
    while pending:
        if type(own := pending.pop()) is dict:
            yield own
            own = own.values() if enters is None or enters(own) else ()
        pending += [value for value in own if value and type(value) in (dict, list)]


def own_parts(expression: Node) -> Iterator[Node]:
    """All of an expression but the insides of its subqueries."""
    return walk(expression, lambda node: not is_query(node))


def mapped(node: Node, change: Callable[[Node], Node]) -> Node:
    """A copy, with each child changed."""

    def of(value: object) -> object:
        if isinstance(value, list):
            return [of(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    return {field: of(value) for field, value in node.items()}


def replaced(node: Node, replacement: Callable[[Node], Node | None]) -> Node:
    """A copy, in which the largest parts that have a replacement have been replaced."""
    found = replacement(node)
    return mapped(node, lambda child: replaced(child, replacement)) if found is None else found


def fingerprint(expression: Node) -> str:
    """Equal for expressions that differ only in their aliases, or in the letter case of a type."""

    def plain(node: Node) -> Node:
        if node.get("class") == "TYPE":
            return {"type": node["type_name"].upper(), "children": [plain(child) for child in node["children"]]}
        return mapped({**node, "alias": ""} if "class" in node else node, plain)

    return json.dumps(plain(expression), sort_keys=True)


def arguments(call: Node) -> list[Node]:
    return [argument["expression"] for argument in call["arguments"]]


def conjuncts(condition: Node | None) -> list[Node]:
    if condition is None:
        return []
    if condition["type"] != "CONJUNCTION_AND":
        return [condition]
    return [conjunct for child in condition["children"] for conjunct in conjuncts(child)]


def all_of(conditions: Sequence[Node]) -> Node | None:
    if len(conditions) < 2:
        return next(iter(conditions), None)
    return {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "alias": "", "children": list(conditions)}


def equal(left: Node, right: Node) -> Node:
    return {"class": "COMPARISON", "type": "COMPARE_EQUAL", "alias": "", "left": left, "right": right}


def column(*names: str) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": list(names)}


def constant(kind: str, text: str) -> Node:
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "alias": "", "literal": {"kind": kind, "text": text}}


def star() -> Node:
    return {"class": "STAR", "type": "STAR", "alias": ""}


def named(expression: Node, alias: str) -> Node:
    return {**expression, "alias": alias}


def table(name: str, alias: str = "") -> Node:
    return {"type": "BASE_TABLE", "alias": alias, "table_name": name, "qualified_name": {"path": [name]}}


def select(items: Iterable[Node], source: Node | None = None, conditions: Sequence[Node] = ()) -> Node:
    return {
        "type": "SELECT_NODE",
        "modifiers": [],
        "cte_map": {"map": []},
        "select_list": list(items),
        "from_table": source or {"type": "EMPTY"},
        "where_clause": all_of(conditions),
        "aggregate_handling": "STANDARD_HANDLING",
    }


def leaves(source: Node) -> list[Node]:
    """The tables of a `FROM`."""
    if source["type"] == "JOIN":
        return leaves(source["left"]) + leaves(source["right"])
    return [] if source["type"] == "EMPTY" else [source]


def modifier(query: Node, kind: str) -> Node | None:
    return next((own for own in query["modifiers"] if own["type"] == f"{kind}_MODIFIER"), None)


def position(expression: Node) -> int | None:
    """The item of `SELECT`, from 0, that a number in `GROUP BY` stands for."""
    is_number = expression["class"] == "CONSTANT" and expression["literal"]["kind"] == "INTEGER"
    return int(expression["literal"]["text"]) - 1 if is_number else None


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
