"""Answers as Arrow tables, with their notes and intervals in the metadata."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from veilsum._notes import tell

if TYPE_CHECKING:
    from veilsum._native import _Answer, _Cells


def table(answer: _Answer) -> pa.Table:
    """The answer, whose notes also go to the logger."""
    tell(answer[2])
    return quiet_table(answer)


def quiet_table(answer: _Answer) -> pa.Table:
    columns, zone, notes = answer
    arrays = [_array(cells, kind, decimals, zone) for _, kind, decimals, cells, _ in columns]
    intervals = {place: column[4] for place, column in enumerate(columns) if column[4]}
    return annotated(pa.Table.from_arrays(arrays, [name for name, *_ in columns]), notes, intervals)


def annotated(rows: pa.Table, notes: Iterable[str], intervals: Mapping[int, Sequence[int]]) -> pa.Table:
    metadata = {"veilsum.notes": json.dumps(list(notes))}
    if intervals:
        metadata["veilsum.intervals"] = json.dumps([[place, *ends] for place, ends in intervals.items()])
    return rows.replace_schema_metadata(metadata)


def notes_of(rows: pa.Table) -> list[str]:
    return list(json.loads((rows.schema.metadata or {}).get(b"veilsum.notes", "[]")))


def intervals_of(rows: pa.Table) -> dict[int, tuple[int, int]]:
    """By the position of each noisy column, those of the low and the high end of its 95% interval."""
    triples = json.loads((rows.schema.metadata or {}).get(b"veilsum.intervals", "[]"))
    return {place: (low, high) for place, low, high in triples}


def _array(cells: _Cells, kind: str, decimals: int, zone: str) -> pa.Array[Any]:
    if kind == "number":
        return _numbers(cells, decimals)
    if kind == "float":
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    kinds = {"bool": pa.bool_(), "text": pa.string(), "time": pa.timestamp("us", zone), "date": pa.date32()}
    return pa.array(cells, kinds[kind])


def _numbers(cells: _Cells, decimals: int) -> pa.Array[Any]:
    """In the narrowest of int64, decimal128 and decimal256 that holds them exactly, and else as text."""
    texts = pa.array(cells, pa.string())
    fractions = pc.binary_length(pc.replace_substring_regex(texts, r"^[^.]*\.?", ""))
    scale = max(decimals, pc.max(fractions).as_py() or 0)
    kinds: list[Any] = [pa.int64()] * (scale == 0)
    digits = scale + (pc.max(pc.binary_length(pc.replace_substring_regex(texts, r"^-?0*|\..*", ""))).as_py() or 0)
    kinds += [pa.decimal128(38, scale)] if digits <= 38 else [pa.decimal256(76, scale)] if digits <= 76 else []
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            return texts.cast(kind)
    return texts
