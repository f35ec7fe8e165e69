"""What `EXPLAIN` says of a query. Asking for it spends and seals nothing."""

from __future__ import annotations

from typing import NamedTuple

from veilsum._answers import notes_of
from veilsum._session import Session
from veilsum._terms import Terms
from veilsum.console.web import cells


class Line(NamedTuple):
    item: str
    value: str
    meaning: str


class Explanation:
    def __init__(self, session: Session, sql: str, terms: Terms) -> None:
        table = session.query(f"EXPLAIN {sql}", terms)
        self.notes = notes_of(table)
        rows = cells.rows(table, session.schema.zone)
        self.lines = [Line(item or "", _trimmed(value or ""), meaning or "") for item, value, meaning in rows]

    def line(self, item: str) -> Line:
        return next((line for line in self.lines if line.item == item), Line(item, "", ""))

    @property
    def asks_nothing(self) -> bool:
        return self.line("requests").value == "0"

    @property
    def is_repeated(self) -> bool:
        return "asked before" in self.line("budget left").meaning

    @property
    def is_free(self) -> bool:
        return "costs nothing" in self.line("budget left").meaning

    @property
    def has_no_readings(self) -> bool:
        """Only dp mode tells this. Who reported when is public there."""
        streams = self.line("streams")
        return streams.value == "0" and streams.meaning.startswith("with readings")

    @property
    def obstacle(self) -> Line | None:
        """The limit that the query would pass."""
        return next((line for line in self.lines if line.meaning.endswith("would be refused")), None)

    @property
    def price(self) -> tuple[object, ...]:
        """What the analyst agrees to. It can change with the clock, and with what others spend."""
        return self.is_free, *(self.line(item) for item in ["epsilon", "periods", "rounds", "budget left"])


def _trimmed(number: str) -> str:
    """The figures share a column, so each comes with the decimals of the longest."""
    return number.rstrip("0").rstrip(".") if "." in number else number
