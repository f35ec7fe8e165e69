"""Why a call from the page fails, as the page shows it."""

from __future__ import annotations

import re
from typing import Literal

from starlette.responses import JSONResponse

from veilsum.errors import Error, UnavailableError

Kind = Literal["refused", "signed-out", "forbidden", "gone", "taken", "unconfirmed", "too-large", "bug", "unavailable"]

_STATUS: dict[Kind, int] = {
    "refused": 400,
    "signed-out": 401,
    "forbidden": 403,
    "gone": 404,
    "taken": 409,
    "unconfirmed": 409,
    "too-large": 413,
    "bug": 500,
    "unavailable": 503,
}


class Refusal(Exception):
    """The page acts on `kind`, and shows `cause` and `fix`."""

    def __init__(self, cause: str, fix: str, kind: Kind = "refused") -> None:
        super().__init__(cause)
        self.cause, self.fix, self.kind = cause, fix, kind

    @classmethod
    def of(cls, error: Error) -> Refusal:
        cause, separator, fix = str(error).rpartition("\n  fix: ")
        kind: Kind = "unavailable" if isinstance(error, UnavailableError) else "refused"
        return cls(cause, _in_the_pages_words(fix), kind) if separator else cls(fix, "", kind)

    def response(self) -> JSONResponse:
        return JSONResponse({"kind": self.kind, "cause": self.cause, "fix": self.fix}, _STATUS[self.kind])


def _in_the_pages_words(fix: str) -> str:
    """The page has a field where the command has an option. A command in backticks keeps its options."""
    return re.sub(r"`[^`]*`|--(epsilon|request)\b", lambda found: found[1].title() if found[1] else found[0], fix)
