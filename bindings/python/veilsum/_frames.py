"""Frames to Parquet in memory, so that they are read exactly as files are."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping, Sequence, Set, Sized
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from veilsum._notes import problem

if TYPE_CHECKING:
    from veilsum._native import _Input, _Tables

# Python sees Ctrl-C between two batches.
_BATCH_ROWS = 1 << 20

# Categories are written out in full, and a small frame can put one long text in every row.
_MAX_BATCH_TEXT = 1 << 30

_UNCONVERTED = (pa.ArrowException, TypeError, ValueError, OverflowError)

_TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())

_UNREAD = pa.struct([("unread", pa.bool_())])


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...  # noqa: ANN401


Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Path | _ArrowStream | Mapping[str, Any]


def inputs(readings: Data | Sequence[Data], streams: Data | None, stream: str | None) -> _Tables:
    return _inputs(readings), None if streams is None else one_input(streams, "streams"), stream


def _inputs(readings: Data | Sequence[Data]) -> list[_Input]:
    if isinstance(readings, str) or not isinstance(readings, Sequence):
        return [one_input(readings, "readings")]
    return [one_input(data, f"readings[{place}]") for place, data in enumerate(readings)]


def one_input(data: Data, name: str) -> _Input:
    if isinstance(data, (str, os.PathLike)):
        return data
    if not isinstance(data, Mapping) and not hasattr(data, "__arrow_c_stream__") and not hasattr(data, "to_parquet"):
        fix = "give a path, a frame of pandas, Polars or PyArrow, or a dict of columns; collect a lazy frame first"
        raise problem(f"{name}: a {type(data).__name__} is not a table", fix)
    try:
        return name, _parquet(_arrow(data))
    except _UNCONVERTED as error:
        raise problem(f"{name}: {error}", "give a list or an array for each column, all of one length") from error


def _arrow(data: Any) -> pa.Table:  # noqa: ANN401
    """A column that has no one type becomes one that veilsum refuses only if the task names it."""
    if isinstance(data, Mapping):
        named = list(data.items())
    else:
        try:
            return pa.table(data)
        except _UNCONVERTED:
            if not hasattr(data, "index"):
                raise
        levels = [(name, data.index.get_level_values(place)) for place, name in enumerate(data.index.names)]
        named = [*data.items(), *(level for level in levels if level[0] is not None and level[0] not in data)]
    arrays = [_array(cells) for _, cells in named]
    rows = max((len(array) for array in arrays if array is not None), default=None)
    if rows is None:
        raise TypeError("no column is a list or an array of one type")
    filled = [pa.nulls(rows, _UNREAD) if array is None else array for array in arrays]
    return pa.Table.from_arrays(filled, [str(name) for name, _ in named])


def _array(cells: Any) -> pa.ChunkedArray[Any] | None:  # noqa: ANN401
    if isinstance(cells, (str, bytes, Mapping, Set)) or not isinstance(cells, Sized):
        return None
    try:
        column: Any = cells
        return pa.table({"": column}).column(0)
    except _UNCONVERTED:
        return None


def _parquet(table: pa.Table) -> bytes:
    kinds = [_UNREAD if _has_too_much_text(column) else _plain(column.type) for column in table.columns]
    schema = pa.schema(list(zip(table.column_names, kinds, strict=True)))
    file = io.BytesIO()
    with pq.ParquetWriter(file, schema, compression="none", write_statistics=False, store_schema=False) as writer:
        for first in range(0, table.num_rows, _BATCH_ROWS):
            batch = table.slice(first, _BATCH_ROWS)
            columns = [_cast(column, field.type) for column, field in zip(batch.columns, schema, strict=True)]
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))
    return file.getvalue()


def _plain(kind: pa.DataType) -> pa.DataType:
    """A type that every version of PyArrow writes, and that veilsum reads."""
    if isinstance(kind, pa.DictionaryType):
        return _plain(kind.value_type)
    if pa.types.is_string_view(kind):
        return pa.large_string()
    # Parquet would keep their bare numbers and lose the unit. As a struct they are refused, if the task names them.
    if pa.types.is_duration(kind) or getattr(kind, "extension_name", "arrow.uuid") != "arrow.uuid":
        return _UNREAD
    if pa.types.is_nested(kind) or pa.types.is_interval(kind) or pa.types.is_binary_view(kind):
        return _UNREAD
    if pa.types.is_float16(kind):
        return pa.float32()
    return kind


def _cast(column: pa.ChunkedArray[Any], kind: pa.DataType) -> pa.ChunkedArray[Any]:
    if kind == _UNREAD:
        return pa.chunked_array([pa.nulls(len(column), kind)])
    if isinstance(column.type, pa.DictionaryType):
        values: Any = kind
        column = column.cast(pa.dictionary(column.type.index_type, values))
    return column.cast(kind)


def _has_too_much_text(column: Any) -> bool:  # noqa: ANN401
    if not isinstance(column.type, pa.DictionaryType) or _plain(column.type) not in _TEXTS:
        return False
    for first in range(0, len(column), _BATCH_ROWS):
        chunks = column.slice(first, _BATCH_ROWS).chunks
        lengths = (pc.binary_length(chunk.dictionary.cast(pa.large_binary())).take(chunk.indices) for chunk in chunks)
        if sum(pc.sum(chunk).as_py() or 0 for chunk in lengths) > _MAX_BATCH_TEXT:
            return True
    return False
