"""CSV as the command writes it, in which no label can run as a formula."""

from __future__ import annotations

import csv
import io
import re

import pyarrow as pa

from veilsum.console.web import cells

_FORMULA = re.compile(r'[\t\r]|[\s"]*[-=+@＝＋－＠]')


def as_csv(table: pa.Table, zone: str) -> str:
    is_label = [cells.kind(type) == "text" for type in table.schema.types]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, table.column_names))
    for row in cells.rows(table, zone):
        writer.writerow(_inert(cell) if cell and label else cell for cell, label in zip(row, is_label, strict=True))
    return text.getvalue()


def _inert(label: str) -> str:
    """A spreadsheet that is set up for semicolons starts a new cell after each, also inside quotes."""
    return ";".join(f"'{part}" if _FORMULA.match(part) else part for part in label.split(";"))
