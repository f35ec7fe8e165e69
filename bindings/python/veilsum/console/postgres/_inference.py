"""The types of parameters that a client leaves open, from what each is cast to or compared with."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from veilsum.console.postgres._arguments import Parameter
from veilsum.console.postgres._problems import Problem
from veilsum.console.postgres._syntax import Node, at, split
from veilsum.console.postgres._types import BOOL, BY_NAME, DATE, INT8, INTERVAL, NUMERIC, TEXT, TIMESTAMPTZ, Type

_MAX_PARAMETERS = 65535
_UNKNOWN_OIDS = (0, 705)

_COMPARISONS = {"=", "<>", "!=", "<", "<=", ">", ">=", "between", "in"}
_ARITHMETIC = {"+", "-", "*", "/", "%"}
_RESULTS = {
    **dict.fromkeys("avg sum stddev variance round floor ceil abs sqrt epoch".split(), NUMERIC),
    **dict.fromkeys("count extract date_part length year quarter month week day dow isodow hour minute".split(), INT8),
    **dict.fromkeys("date_trunc time_bucket now to_timestamp".split(), TIMESTAMPTZ),
    "date": DATE,
}
_ARGUMENTS = {("round", 1): INT8, ("time_bucket", 0): INTERVAL, ("approx_quantile", 1): NUMERIC}

_Columns = Callable[[], Mapping[str, Type]]


def parameter_types(nodes: list[Node], oids: Sequence[int], columns: _Columns) -> list[Parameter]:
    """Where nothing tells, a parameter is text. `columns` gives the type of each column's name, if it is needed."""
    guesses: dict[int, Type | None] = {}
    columns = functools.cache(columns)
    for node, guess in _parameters(nodes, lambda _: None, columns):
        if len(node.text) > 6 or not 0 < (number := int(node.text[1:])) <= _MAX_PARAMETERS:
            raise Problem("42P02", f"there is no parameter {node.text[:20]}", "number them from $1")
        is_open = number > len(oids) or oids[number - 1] in _UNKNOWN_OIDS
        guesses[number] = guesses.get(number) or (guess() if is_open else None)
    declared = [*oids, *[0] * (max(guesses, default=0) - len(oids))]
    return [
        Parameter((guesses.get(number) or TEXT).oid, False) if oid in _UNKNOWN_OIDS else Parameter(oid, True)
        for number, oid in enumerate(declared, 1)
    ]


def _parameters(
    nodes: list[Node], item_type: Callable[[int], Type | None], columns: _Columns
) -> Iterator[tuple[Node, Callable[[], Type | None]]]:
    """Each with a way to guess its type. `item_type` is that of the items between commas, by their position."""
    for position, item in enumerate(split(nodes)):
        for place, node in enumerate(item):
            if node.kind == "parameter" and len(item) == 1:
                yield node, functools.partial(item_type, position)
            elif node.kind == "parameter":
                yield node, functools.partial(_expected, item, place, columns)
            elif node.children:
                yield from _parameters(node.children, functools.partial(_in_group, item, place, columns), columns)


def _in_group(nodes: list[Node], place: int, columns: _Columns, position: int) -> Type | None:
    before = at(nodes, place - 1).key
    if before in ("any", "all"):
        kind = _expected(nodes, place - 1, columns) or TEXT
        return kind if kind.element else kind.array
    if before == "in" or at(nodes, place - 1).kind != "word":
        return _expected(nodes, place, columns)
    return _ARGUMENTS.get((before, position))


def _expected(nodes: list[Node], place: int, columns: _Columns) -> Type | None:
    before, after = at(nodes, place - 1).key, at(nodes, place + 1).key
    if after == "::" or (after == "as" and place == 0):
        return _named(nodes, place + 2)
    if before in ("limit", "offset", "first", "next"):
        return INT8
    if before == "and":
        start = next((it for it in range(place - 2, -1, -1) if nodes[it].key in ("between", "and")), -1)
        if at(nodes, start).key == "between":
            before, place = "between", start + 1
    if before in _COMPARISONS | _ARITHMETIC:
        operator, other = before, _type_ending_at(nodes, place - 2 - (at(nodes, place - 2).key == "not"), columns)
    elif after in _COMPARISONS | _ARITHMETIC:
        end = place + 2
        while at(nodes, end + 1).key in (".", "::", "("):
            end += 1 if at(nodes, end + 1).key == "(" else 2
        operator, other = after, _type_ending_at(nodes, end, columns)
    else:
        return BOOL if before in ("where", "and", "or", "not") and after in ("", "and", "or") else None
    if operator in _COMPARISONS:
        return other
    return INTERVAL if other and other.category == "D" else NUMERIC


def _named(nodes: list[Node], place: int) -> Type | None:
    kind = BY_NAME.get(at(nodes, place).identifier or "")
    if at(nodes, place).key == "timestamp" and at(nodes, place + 1).key == "with":
        return TIMESTAMPTZ
    return kind.array if kind and at(nodes, place + 1).key == "[" else kind


def _type_ending_at(nodes: list[Node], place: int, columns: _Columns) -> Type | None:
    node, before = at(nodes, place), at(nodes, place - 1)
    if node.kind == "number":
        return NUMERIC
    if before.key in ("::", "as"):
        return _named(nodes, place)
    if node.key == "(":
        if before.key in _RESULTS:
            return _RESULTS[before.key]
        if before.kind == "word" and before.key not in ("cast", "min", "max", "coalesce", "where", "and", "or"):
            return None
        first = split(node.children)[0]
        return _type_ending_at(first, len(first) - 1, columns)
    return columns().get(node.identifier.lower()) if node.identifier else None
