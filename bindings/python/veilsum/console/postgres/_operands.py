"""Where an operand begins and ends among the tokens of one level of brackets."""

from __future__ import annotations

from veilsum.console.postgres._syntax import Node, at

# A bracket after one of these holds an operand, where after any other word it holds a function's arguments.
_BEFORE_OPERANDS = set(
    "select distinct all where and or not when then else case by on having qualify between like ilike in from limit "
    "offset zone".split()
)
_SUFFIXES = [
    phrase.split() for phrase in ["precision", "varying", "within group", "with time zone", "without time zone"]
]


def operand_start(nodes: list[Node], place: int) -> int:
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


def operand_end(nodes: list[Node], place: int, *operators: str) -> int:
    """Just past the operand that begins at `place`, with its casts, and with any others that `operators` join to it."""
    while True:
        while at(nodes, place).key in ("+", "-"):
            place += 1
        if at(nodes, place).key == "case":
            depth = 1
            while depth and (place := place + 1) < len(nodes):
                depth += {"case": 1, "end": -1}.get(nodes[place].key, 0)
        elif at(nodes, place).kind == "word" and at(nodes, place + 1).kind == "string":
            place += 1
        place += 1
        while length := _suffix_length([node.key for node in nodes[place : place + 3]]):
            place += length
        if at(nodes, place).key not in operators:
            return min(place, len(nodes))
        place += 1


def constant(nodes: list[Node]) -> str | None:
    """The text that `nodes` spell, if they are a plain string."""
    is_text = [node.key for node in nodes[1:]] in ([], ["::", "text"], ["::", "varchar"])
    return at(nodes, 0).string if is_text else None


def _suffix_length(keys: list[str]) -> int:
    match keys:
        case ["(" | "[", *_]:
            return 1
        case ["." | "::" | "over" | "filter" | "collate", _, *_]:
            return 2
    return next((len(words) for words in _SUFFIXES if keys[: len(words)] == words), 0)
