"""Lists the analyst's views, and proposes changes to them. A change is made only once it is confirmed."""

from __future__ import annotations

from collections.abc import Callable

from veilsum._session import Session
from veilsum._streams import Analyst
from veilsum.console.web import cells, notes
from veilsum.console.web.confirmations import Confirmations, outdated
from veilsum.console.web.fields import Fields, Json
from veilsum.console.web.queries import terms_of
from veilsum.console.web.refusal import Refusal


class Views:
    def __init__(self, session: Session, analyst: Analyst, confirmations: Confirmations) -> None:
        self._session, self._analyst, self._confirmations = session, analyst, confirmations

    def all(self) -> Json:
        with notes.collected() as warnings:
            table = self._analyst.views()
        rows = cells.rows(table, self._session.schema.zone)
        return {"views": [dict(zip(table.column_names, row, strict=True)) for row in rows], "notes": warnings}

    def propose_add(self, fields: Fields) -> Json:
        """Adding spends nothing, but it lets any later refresh spend, such as a scheduler's."""
        name, sql, start = fields.text("name").strip(), fields.text("sql"), fields.optional_text("from")
        terms = terms_of(fields, self._session)

        def add() -> Json:
            self._analyst.add_view(name, sql, request=terms.request, epsilon=terms.epsilon, from_time=start)
            return {}

        epsilon = terms.epsilon and str(terms.epsilon)
        view = {"name": name, "sql": sql, "from": start, "epsilon": epsilon, "request": terms.request}
        return {"view": view, "notes": [], "ticket": self._ticket_for(add)}

    def propose_refresh(self, fields: Fields) -> Json:
        return self._propose(fields.text("name"), lambda name: {"buckets": self._analyst.refresh_views(name)[name]})

    def propose_drop(self, fields: Fields) -> Json:
        def drop(name: str) -> Json:
            self._analyst.drop_view(name)
            return {}

        return self._propose(fields.text("name"), drop)

    def _propose(self, name: str, change: Callable[[str], Json]) -> Json:
        shown = self._find(name)

        def change_as_shown() -> Json:
            if self._find(name)["view"] != shown["view"]:
                raise outdated("the view")
            return change(name)

        return shown | {"ticket": self._ticket_for(change_as_shown)}

    def _find(self, name: str) -> Json:
        listing = self.all()
        for view in listing["views"]:
            if view["name"] == name:
                return {"view": view, "notes": listing["notes"]}
        raise Refusal("there is no such view", "reload the console's page", "gone")

    def _ticket_for(self, change: Callable[[], Json]) -> str:
        def change_with_notes() -> Json:
            with notes.collected() as told:
                return change() | {"notes": told}

        return self._confirmations.ticket_for(change_with_notes)
