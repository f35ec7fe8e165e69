"""The JSON object that the page sends with a call."""

from __future__ import annotations

import json
from typing import Any

from starlette.requests import Request

from veilsum.console.web.refusal import Refusal

Json = dict[str, Any]


class Fields:
    """Gives each field as the type that is asked for, or refuses."""

    def __init__(self, fields: Json) -> None:
        self._fields = fields

    @classmethod
    async def read(cls, request: Request, max_bytes: int) -> Fields:
        # No form can send this type, and another page's script would need a preflight, which is never granted.
        if request.headers.get("content-type") != "application/json":
            raise _malformed("the request is not application/json")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise Refusal(f"the request has more than {max_bytes:,} bytes", "send less", "too-large")
        try:
            fields = json.loads(body)
            # Half of a surrogate pair is valid JSON, but is not text.
            json.dumps(fields, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            raise _malformed("the request is not valid JSON") from None
        if not isinstance(fields, dict):
            raise _malformed("the request is not a JSON object")
        return cls(fields)

    def text(self, name: str) -> str:
        value = self._fields.get(name)
        if not isinstance(value, str):
            raise _malformed(f"{name} is not text")
        return value

    def optional_text(self, name: str) -> str | None:
        """A field that was left blank is None."""
        return None if self._fields.get(name) is None else self.text(name).strip() or None

    def count(self, name: str) -> int:
        value = self._fields.get(name)
        if type(value) is not int or not 0 <= value < 2**31:
            raise _malformed(f"{name} is not a count")
        return value

    def optional_count(self, name: str) -> int | None:
        return None if self._fields.get(name) is None else self.count(name)

    def flag(self, name: str) -> bool:
        value = self._fields.get(name, False)
        if not isinstance(value, bool):
            raise _malformed(f"{name} is not true or false")
        return value


def _malformed(cause: str) -> Refusal:
    return Refusal(cause, "reload the console's page")
