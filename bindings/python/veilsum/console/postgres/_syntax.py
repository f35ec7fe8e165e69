"""SQL as tokens, nested by their brackets. It prints back exactly as typed, whichever dialect it is in."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from veilsum.console.postgres._problems import SYNTAX_ERROR, Problem

_MAX_DEPTH = 200

_TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n\r]*)
    |(?P<comment>/\*)
    |(?P<string>[eE]'(?:[^'\\]+(?=['\\])|\\.|'')*'|'[^']*(?:''[^']*)*'|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$)
    |(?P<name>"[^"]*(?:""[^"]*)*")
    |(?P<unclosed>[eE]?'|"|\$(?:[^\W\d]\w*)?\$)
    |(?P<parameter>\$\d+)
    |(?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    |(?P<word>[^\W\d][\w$]*)
    |(?P<symbol>::|:=|=>|<=|>=|<>|!=|\|\||.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_SELECT_LIST_ENDS = {"from", "where", "group", "having", "order", "limit", "offset", "union", "except", "intersect"}


@dataclass(slots=True)
class Node:
    """A token, or a `group` from an opening bracket to its `closer`. `lead` is the space and comments before it."""

    kind: str
    text: str
    lead: str = ""
    children: list[Node] = field(default_factory=list)
    closer: str = ""

    @property
    def key(self) -> str:
        """A keyword in lower case, a symbol, a number or an opening bracket. Never anything that is quoted."""
        return "" if self.kind in ("string", "name") else self.text.lower()

    @property
    def identifier(self) -> str | None:
        if self.kind == "name":
            return self.text[1:-1].replace('""', '"')
        return self.text.lower() if self.kind == "word" else None

    @property
    def string(self) -> str | None:
        """The value of a plain string constant."""
        return self.text[1:-1].replace("''", "'") if self.kind == "string" and self.text[0] == "'" else None


NOTHING = Node("nothing", "")


def statements(sql: str) -> list[list[Node]]:
    return [nodes for nodes in split(parsed(sql), ";") if nodes]


def parsed(sql: str) -> list[Node]:
    groups, lead_start, place = [Node("group", "")], 0, 0
    while found := _TOKEN.match(sql, place):
        kind, text, place = found.lastgroup or "", found[0], found.end()
        if kind == "comment":
            place = _comment_end(sql, place)
        if kind in ("space", "comment"):
            continue
        if kind == "unclosed":
            raise Problem(SYNTAX_ERROR, f"a {text} is never closed", "close it")
        node, lead_start = Node(kind, text, sql[lead_start : found.start()]), place
        if text in _CLOSERS.values():
            if _CLOSERS.get(groups[-1].text) != text:
                raise Problem(SYNTAX_ERROR, f"a {text} has no opening bracket", "match the brackets")
            groups.pop().closer = node.lead + text
            continue
        groups[-1].children.append(node)
        if text in _CLOSERS:
            node.kind = "group"
            groups.append(node)
            if len(groups) > _MAX_DEPTH:
                raise Problem("54001", f"brackets are nested more than {_MAX_DEPTH} deep", "simplify the statement")
    if len(groups) > 1:
        raise Problem(SYNTAX_ERROR, f"a {groups[-1].text} is never closed", "match the brackets")
    return groups[0].children


def _comment_end(sql: str, start: int) -> int:
    depth = 1
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    raise Problem(SYNTAX_ERROR, "a /* is never closed", "close it")


def printed(nodes: Sequence[Node]) -> str:
    return "".join([node.lead + node.text + printed(node.children) + node.closer for node in nodes])


def at(nodes: Sequence[Node], place: int) -> Node:
    return nodes[place] if 0 <= place < len(nodes) else NOTHING


def split(nodes: Sequence[Node], separator: str = ",") -> list[list[Node]]:
    parts: list[list[Node]] = [[]]
    for node in nodes:
        if node.key == separator:
            parts.append([])
        else:
            parts[-1].append(node)
    return parts


def levels(nodes: list[Node]) -> Iterator[list[Node]]:
    """`nodes`, and what each group in them holds."""
    yield nodes
    for node in nodes:
        if node.children:
            yield from levels(node.children)


def quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


def _select_list(nodes: Sequence[Node]) -> list[list[Node]]:
    """The items of a statement's first `SELECT` outside brackets."""
    start = next((place + 1 for place, node in enumerate(nodes) if node.key == "select"), len(nodes))
    if at(nodes, start).key in ("distinct", "all"):
        start += 3 if at(nodes, start + 1).key == "on" else 1
    for end in range(start, len(nodes)):
        if nodes[end].key in _SELECT_LIST_ENDS and nodes[end - 1].key not in ("as", "distinct", "within", "."):
            return split(nodes[start:end])
    return split(nodes[start:])


def column_names(statement: Sequence[Node], given: list[str], is_rewritten: Callable[[list[Node]], bool]) -> list[str]:
    """DuckDB names a column after its SQL. Where that was rewritten, the column gets PostgreSQL's name instead."""
    items = _select_list(statement)
    if len(items) != len(given) or any(not item or item[-1].key == "*" for item in items):
        return given
    return [
        (_default_name(item) or "?column?") if _lacks_alias(item, name) and is_rewritten(item) else name
        for item, name in zip(items, given, strict=True)
    ]


def _lacks_alias(item: Sequence[Node], name: str) -> bool:
    is_named = (item[-1].identifier or "").lower() == name.lower() or at(item, len(item) - 2).key == "as"
    return not is_named and at(item, 1).key != ":"


def _default_name(item: Sequence[Node]) -> str | None:
    item = split(item, "::")[0]
    if at(item, 0).key == "cast" and len(item) == 2:
        return _default_name(split(item[1].children, "as")[0])
    if len(item) == 1 and item[0].key == "(":
        return _default_name(_select_list(item[0].children)[0] or item[0].children)
    while at(item, 1).key == ".":
        item = item[2:]
    is_call = at(item, 1).key == "(" and at(item, 2).key in ("", "filter", "over", "within")
    return at(item, 0).identifier if len(item) == 1 or is_call or at(item, 0).key == "case" else None
