"""Errors as PostgreSQL's clients expect them: a SQLSTATE, a message and a hint."""

from __future__ import annotations

import logging
import re

from veilsum import errors

UNSUPPORTED = "0A000"
PROTOCOL_VIOLATION = "08P01"
SYNTAX_ERROR = "42601"
PAST_A_LIMIT = "54000"

_BY_REASON = {
    "bad-credential": "42501",
    "unlisted-request": "42501",
    "too-large": PAST_A_LIMIT,
    "invalid-query": UNSUPPORTED,
    "cancelled": "57014",
    "internal": "XX000",
}

# DuckDB and the planner give no codes. A miss here costs only precision, as the class is 42 or 22 either way.
_BY_WORDS = [
    (re.compile(pattern, re.IGNORECASE), code)
    for pattern, code in [
        (r"syntax error|parser error|the SQL is not valid", SYNTAX_ERROR),
        (r"table with name|there is no (table|view)|unknown table|relation .* does not exist", "42P01"),
        (r"referenced column|not have a column|there is no column|unknown column|is not a column", "42703"),
        (r"function with name|no function matches|there is no function|unknown function", "42883"),
        (r"permission error|disabled (by|through) configuration", "42501"),
        (r"conversion error|could not convert", "22P02"),
        (r"out of range|overflow", "22003"),
        (r"division by zero", "22012"),
    ]
]


class Problem(Exception):
    """What a client is told when its statement or message fails."""

    def __init__(self, code: str, cause: str, fix: str | None = None) -> None:
        super().__init__(cause)
        self.code, self.cause, self.fix = code, cause, fix


def code_of(cause: str) -> str:
    return next((code for pattern, code in _BY_WORDS if pattern.search(cause)), "42000")


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, RecursionError):
        return Problem("54001", "the statement is nested too deeply", "simplify it")
    if isinstance(error, MemoryError):
        return Problem("53200", "the console has run out of memory", "ask for fewer rows")
    if not isinstance(error, errors.Error):
        logging.getLogger("veilsum").error("the PostgreSQL port has failed", exc_info=error)
        return Problem("XX000", "veilsum has failed", "report this as a bug, with the console's log")
    cause, separator, fix = str(error).rpartition("\n  fix: ")
    if not separator:
        cause, fix = fix, ""
    if isinstance(error, errors.UnavailableError):
        # Not class 08 or 57P, at which a pool would throw this healthy connection away.
        code = "58000"
    elif isinstance(error, errors.RefusedError):
        code = _BY_REASON.get(error.reason, "55000")
    else:
        code = "58030" if isinstance(error, errors.StorageError) else code_of(cause)
    return Problem(code, cause, fix or None)
