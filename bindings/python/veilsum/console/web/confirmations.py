"""Actions that wait for the analyst's word, because they spend budget or cannot be undone."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable

from veilsum.console.web.fields import Fields, Json
from veilsum.console.web.refusal import Refusal

_MAX_WAITING = 32


class Confirmations:
    """The page sends back only a ticket, so what is done is what was shown, and it is done at most once."""

    def __init__(self) -> None:
        self._waiting: dict[str, Callable[[], Json]] = {}
        self._lock = threading.Lock()

    def ticket_for(self, action: Callable[[], Json]) -> str:
        ticket = secrets.token_urlsafe(16)
        with self._lock:
            self._waiting[ticket] = action
            if len(self._waiting) > _MAX_WAITING:
                del self._waiting[next(iter(self._waiting))]
        return ticket

    def confirm(self, fields: Fields) -> Json:
        with self._lock:
            action = self._waiting.pop(fields.text("ticket"), None)
        if action is None:
            raise Refusal("this confirmation is used or too old", "start again", "unconfirmed")
        return action()


def outdated(what: str) -> Refusal:
    return Refusal(f"{what} has changed since it was shown, so nothing was done", "start again", "unconfirmed")
