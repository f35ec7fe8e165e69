"""An answer's notes, sorted by what they explain, so that the page can put each where it applies."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from veilsum.console.web.fields import Json

# Notes are plain sentences. One that has none of these phrases is still shown, under no heading.
_TOPICS = {
    "are hidden": "hidden",
    "set apart fewer": "hidden",
    "leaves the hidden ones out": "hidden",
    "are held, and count once": "held",
    "this query seals": "sealed",
    "cannot be told from zero": "faint",
    "values are noisy": "noise",
    "no interval is given": "noise",
    "this query spends": "spent",
    "are rounded up": "rounded",
}

_collected: ContextVar[list[str]] = ContextVar("notes")


def by_topic(notes: Iterable[str]) -> list[Json]:
    return [{"topic": _topic(note), "text": note} for note in notes]


def _topic(note: str) -> str:
    return next((topic for phrase, topic in _TOPICS.items() if phrase in note), "other")


@contextmanager
def collected() -> Iterator[list[str]]:
    """The notes that `Analyst` logs on this thread meanwhile, which then stay out of the log."""
    notes: list[str] = []
    logging.getLogger("veilsum").addFilter(_collect)
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)


def _collect(record: logging.LogRecord) -> bool:
    notes = _collected.get(None)
    if notes is not None:
        notes.append(record.getMessage().removeprefix("note: "))
    return notes is None
