"""The latest answers, kept in memory so that paging, sorting and downloading never ask again."""

from __future__ import annotations

import secrets
import threading

import pyarrow as pa
import pyarrow.compute as pc
from starlette.responses import Response

from veilsum._answers import intervals_of, notes_of
from veilsum.console.web import cells
from veilsum.console.web.fields import Fields, Json
from veilsum.console.web.notes import by_topic
from veilsum.console.web.refusal import Refusal
from veilsum.console.web.spreadsheet import as_csv

_PAGE_ROWS = 200
_MAX_ROWS_AT_ONCE = 50_000
_MAX_KEPT = 32
_MAX_KEPT_BYTES = 256 << 20


class Results:
    def __init__(self) -> None:
        self._kept: dict[str, tuple[pa.Table, str]] = {}
        self._lock = threading.Lock()

    def keep(self, table: pa.Table, zone: str) -> Json:
        """Returns the answer's columns, notes and first page."""
        key, intervals = secrets.token_urlsafe(16), intervals_of(table)
        with self._lock:
            self._kept[key] = table, zone
            while len(self._kept) > 1 and self._is_full():
                del self._kept[next(iter(self._kept))]
        return {
            "id": key,
            "columns": [
                {"name": field.name, "kind": cells.kind(field.type), "interval": intervals.get(place)}
                for place, field in enumerate(table.schema)
            ],
            "count": table.num_rows,
            "rows": cells.rows(table.slice(0, _PAGE_ROWS), zone),
            "pageRows": _PAGE_ROWS,
            "maxRows": _MAX_ROWS_AT_ONCE,
            "notes": by_topic(notes_of(table)),
        }

    def rows(self, fields: Fields) -> Json:
        table, zone = self._find(fields)
        if (place := fields.optional_count("sortBy")) is not None:
            table = _sorted(table, place, fields.flag("isDescending"))
        page = table.slice(fields.count("start"), min(fields.count("count"), _MAX_ROWS_AT_ONCE))
        return {"rows": cells.rows(page, zone)}

    def csv(self, fields: Fields) -> Response:
        return Response(as_csv(*self._find(fields)), media_type="text/csv")

    def _is_full(self) -> bool:
        return len(self._kept) > _MAX_KEPT or sum(table.nbytes for table, _ in self._kept.values()) > _MAX_KEPT_BYTES

    def _find(self, fields: Fields) -> tuple[pa.Table, str]:
        if (found := self._kept.get(fields.text("id"))) is None:
            raise Refusal("the console no longer has this answer", "run the query again", "gone")
        return found


def _sorted(table: pa.Table, place: int, is_descending: bool) -> pa.Table:
    try:
        return table.take(pc.array_sort_indices(table[place], order="descending" if is_descending else "ascending"))
    except (IndexError, pa.ArrowException):
        raise Refusal("the table cannot be sorted by this column", "use ORDER BY in the query") from None
