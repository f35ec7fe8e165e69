"""The patterns of `LIKE` and `SIMILAR TO`, which DuckDB reads differently."""

from __future__ import annotations

import re
from dataclasses import replace

from veilsum.console.postgres._operands import constant, operand_end
from veilsum.console.postgres._problems import UNSUPPORTED, Problem
from veilsum.console.postgres._syntax import Node, at, parsed, quoted

_WILDCARDS = {"%": ".*", "_": ".", ".": r"\.", "^": r"\^", "$": r"\$", "\\": r"\\", "(": "(?:"}
_CLASS = re.compile(r"\[\^?[^\[\]\\]+\]")


def with_patterns(nodes: list[Node]) -> list[Node]:
    """One level of brackets, in which each pattern means to DuckDB what it did to PostgreSQL."""
    nodes = _in_words(nodes)
    for place in reversed(range(len(nodes))):
        before, key = at(nodes, place - 1).key, nodes[place].key
        if key in ("like", "ilike") and before not in (".", "as"):
            end = operand_end(nodes, place + 1, "||")
            if at(nodes, end).key != "escape" and _may_escape(nodes[place + 1 : end]):
                nodes[end:end] = parsed(" ESCAPE '\\'")
        elif (before, key) == ("similar", "to"):
            end = operand_end(nodes, place + 1, "||")
            pattern = constant(nodes[place + 1 : end])
            escape: str | None = "\\"
            if at(nodes, end).key == "escape":
                start, end = end + 1, operand_end(nodes, end + 1, "||")
                escape = constant(nodes[start:end])
            if pattern is None or escape is None or len(escape) > 1:
                cause = "SIMILAR TO takes only a constant pattern here, and an ESCAPE of one character"
                raise Problem(UNSUPPORTED, cause, "use LIKE, or ~ with a regular expression")
            nodes[place + 1 : end] = [Node("string", quoted(_regular_expression(pattern, escape)), " ")]
    return nodes


def _in_words(nodes: list[Node]) -> list[Node]:
    """With `LIKE` for `~~`, `NOT ILIKE` for `!~~*` and so on, since only the words take an `ESCAPE`."""
    nodes = list(nodes)
    for place in reversed(range(1, len(nodes) - 2)):
        if nodes[place].key == at(nodes, place + 1).key == "~" and not nodes[place + 1].lead:
            is_negated, ignores_case = nodes[place - 1].key == "!", nodes[place + 2].key == "*"
            start, end = place - is_negated, place + 2 + ignores_case
            if end < len(nodes):
                nodes[end] = replace(nodes[end], lead=nodes[end].lead or " ")
                nodes[start:end] = parsed(" NOT" * is_negated + (" ILIKE" if ignores_case else " LIKE"))
    return nodes


def _may_escape(pattern: list[Node]) -> bool:
    text = constant(pattern)
    return text is None or "\\" in text


def _regular_expression(pattern: str, escape: str) -> str:
    pieces, place = ["(?s)"], 0
    while place < len(pattern):
        text = pattern[place]
        if text == escape:
            text = pattern[place : place + 2]
            # After the escape, a letter or a digit names a class, and a double quote marks a part to extract.
            is_known = re.fullmatch(r'[^\w"]|[_d]', text[1:])
            piece = is_known and (r"\d" if text[1:] == "d" else rf"\x{{{ord(text[1]):x}}}")
        elif text == "[":
            found = _CLASS.match(pattern, place)
            piece = text = found[0] if found and not (escape and escape in found[0]) else ""
        else:
            piece = _WILDCARDS.get(text, text)
        if not piece:
            cause = f"SIMILAR TO cannot have {pattern[place : place + 12]!r} here"
            raise Problem(UNSUPPORTED, cause, "use ~ with a regular expression")
        pieces.append(piece)
        place += len(text)
    return "".join(pieces)
