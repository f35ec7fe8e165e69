"""Previews and runs the editor's SQL. In dp mode, only a confirmed proposal is asked with an epsilon."""

from __future__ import annotations

import re
from decimal import Decimal, InvalidOperation

from veilsum._session import Session
from veilsum._terms import Terms
from veilsum.console.web.confirmations import Confirmations, outdated
from veilsum.console.web.explanation import Explanation
from veilsum.console.web.fields import Fields, Json
from veilsum.console.web.notes import by_topic
from veilsum.console.web.refusal import Refusal
from veilsum.console.web.results import Results

_EXPLAIN = re.compile(r"(?:\s|--[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*EXPLAIN\b", re.IGNORECASE)


class Queries:
    def __init__(self, session: Session, confirmations: Confirmations, results: Results) -> None:
        self._session, self._confirmations, self._results = session, confirmations, results

    def preview(self, fields: Fields) -> Json:
        """What running would cost, spend and seal."""
        sql = _explained(fields.text("sql")) or fields.text("sql")
        if not self._session.reads_readings(sql):
            self._session.columns(sql)
            return {"isLocal": True}
        terms = terms_of(fields, self._session)
        preview = _shown(Explanation(self._session, sql, terms))
        return preview if self._session.schema.is_noisy else preview | {"seals": self._session.would_seal(sql, terms)}

    def run(self, fields: Fields) -> Json:
        """Gives an `answer`, or a `proposal` if the query could spend budget."""
        sql = fields.text("sql")
        if not self._session.reads_readings(sql):
            return {"answer": self._answer(sql, Terms())}
        terms = terms_of(fields, self._session)
        if explained := _explained(sql):
            return {"answer": self._answer(f"EXPLAIN {explained}", terms)}
        if not self._session.schema.is_noisy:
            return {"answer": self._answer(sql, terms)}
        shown = Explanation(self._session, sql, terms)
        if shown.asks_nothing:
            return {"answer": self._answer(sql, Terms(terms.request))}
        return {"proposal": self._propose(sql, terms, shown)}

    def _propose(self, sql: str, terms: Terms, shown: Explanation) -> Json:
        """A preview, with the ticket that runs the query at that price."""

        def run() -> Json:
            if Explanation(self._session, sql, terms).price != shown.price:
                raise outdated("the query's cost or the budget")
            return self._answer(sql, terms)

        return _shown(shown) | {"ticket": self._confirmations.ticket_for(run)}

    def _answer(self, sql: str, terms: Terms) -> Json:
        return self._results.keep(self._session.query(sql, terms), self._session.schema.zone)


def terms_of(fields: Fields, session: Session) -> Terms:
    """Those that the task needs for SQL over `readings`."""
    schema, request = session.schema, fields.optional_text("request")
    if schema.example_request is not None and request is None:
        fix = f"fill in Request with the query's purpose, such as {schema.example_request}"
        raise Refusal("the task has consent, so a query needs a request", fix)
    if not schema.is_noisy:
        return Terms(request)
    typed = fields.optional_text("epsilon") or "0"
    try:
        epsilon = Decimal(typed)
    except InvalidOperation:
        raise Refusal(f"{typed[:40]!r} is not a number", "write Epsilon in digits with a point, as in 0.5") from None
    if not epsilon.is_finite() or epsilon <= 0:
        fix = f"fill in Epsilon with a part of the {schema.epsilon} that each period has"
        raise Refusal("the task is in dp mode, so a query needs an epsilon above 0", fix)
    return Terms(request, epsilon, fresh=fields.flag("fresh"))


def _explained(sql: str) -> str | None:
    """The statement after `EXPLAIN`, if the SQL starts with that."""
    match = _EXPLAIN.match(sql)
    return match and sql[match.end() :]


def _shown(explanation: Explanation) -> Json:
    return {
        "isLocal": explanation.asks_nothing,
        "lines": [line._asdict() for line in explanation.lines],
        "notes": by_topic(explanation.notes),
        "isFree": explanation.is_free,
        "isRepeated": explanation.is_repeated,
        "hasNoReadings": explanation.has_no_readings,
        "obstacle": explanation.obstacle and explanation.obstacle._asdict(),
    }
