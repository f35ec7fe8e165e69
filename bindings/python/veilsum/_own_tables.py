"""The analyst's own tables, which SQL can join to `readings`.

A frame or a Parquet file keeps its types. Any other file is read as readings are, and its types are inferred.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Set, Sized
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from veilsum import _native
from veilsum._answers import annotated
from veilsum._frames import Data
from veilsum._notes import problem

# The reader of other files has the same limits.
_MAX_CELLS = 10_000_000
_MAX_BYTES = 256 << 20

_UNCONVERTED = (pa.ArrowException, TypeError, ValueError, OverflowError)

_INFERRED_TYPES: dict[str, pa.DataType] = {
    "text": pa.string(),
    "bool": pa.bool_(),
    "number": pa.int64(),
    "float": pa.float64(),
    "date": pa.timestamp("us"),
    "time of day": pa.time64("us"),
    "wall time": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
}


def own_table(data: Data, name: str) -> pa.Table:
    """What was skipped or assumed is in the table's notes, for each answer that uses it."""
    if isinstance(data, (str, os.PathLike)):
        return _file(os.fsdecode(data))
    if (pandas := sys.modules.get("pandas")) and isinstance(data, (pandas.DataFrame, pandas.Series)):
        return _table(_pandas_columns(pandas.DataFrame(data), name), name)
    if isinstance(data, Mapping):
        return _table(data.items(), name)
    if not hasattr(data, "__arrow_c_stream__"):
        fix = "give a path, a frame of pandas, Polars or PyArrow, or a dict of columns; collect a lazy frame first"
        raise problem(f"{name}: a {type(data).__name__} is not a table", fix)
    try:
        table = pa.table(data)
    except _UNCONVERTED as error:
        raise problem(f"{name}: {error}", "give a frame, and not one of its columns") from error
    # An earlier answer keeps its notes and intervals.
    ours: Any = {key: value for key, value in (table.schema.metadata or {}).items() if key.startswith(b"veilsum.")}
    return _table(zip(table.column_names, table.columns, strict=True), name).replace_schema_metadata(ours)


def _file(path: str) -> pa.Table:
    path = os.path.expanduser(path)
    if os.path.isdir(path):
        raise problem(f"{path} is a folder", "name one file, or read the files into a frame")
    if _is_parquet(path):
        return _parquet(path)
    # To the reader, a bare dash is standard input.
    columns, notes = _native.read_table("./-" if path == "-" else path)
    arrays = [_inferred(kind, decimals, cells) for _, kind, decimals, cells in columns]
    return annotated(pa.Table.from_arrays(arrays, [header for header, *_ in columns]), notes, {})


def _inferred(kind: str, decimals: int, cells: list[Any]) -> pa.Array[Any]:
    array = pa.array(cells, _INFERRED_TYPES[kind])
    if decimals:
        return array.cast(pa.decimal128(19, 0)).view(pa.decimal128(18, decimals))
    return array.cast(pa.date32()) if kind == "date" else array


def _is_parquet(path: str) -> bool:
    """A pipe can be read only once, and the other reader words the errors, so both are left to it."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(5) == b"PAR1\x15"


def _parquet(path: str) -> pa.Table:
    batches, cells, size = [], 0, 0
    try:
        with open(path, "rb") as opened, pq.ParquetFile(opened, page_checksum_verification=True) as file:
            # In small batches, since a short file can spell a huge table.
            for batch in file.iter_batches(1024):
                batches.append(batch)
                cells, size = cells + batch.num_rows * batch.num_columns, size + batch.nbytes
                if cells > _MAX_CELLS or size > _MAX_BYTES:
                    break
            schema = file.schema_arrow
    except (pa.ArrowException, OSError) as error:
        raise problem(f"cannot read {path}: {error}", "it is damaged or cut short, so fetch it again") from error
    if cells > _MAX_CELLS or size > _MAX_BYTES:
        cause = f"{path}: the table is past the limit of {_MAX_CELLS:,} cells, or of {_MAX_BYTES:,} bytes"
        raise problem(cause, "keep only the rows and columns that the query needs")
    return own_table(pa.Table.from_batches(batches, schema), path)


def _pandas_columns(frame: Any, name: str) -> list[tuple[object, object]]:  # noqa: ANN401
    """The index comes first, unless it only numbers the rows or repeats a column."""
    if frame.columns.nlevels > 1:
        raise problem(f"{name}: the columns' names have several levels", "give each column one name")
    levels = []
    for place, label in enumerate(frame.index.names):
        level = frame.index.get_level_values(place)
        if label is None and frame.index.nlevels == 1 and (level.dtype.kind in "iu" or level.empty):
            continue
        if label not in frame.columns or not level.equals(type(level)(frame[label])):
            unnamed = "index" if frame.index.nlevels == 1 else f"level_{place}"
            levels.append((unnamed if label is None else label, level.to_series()))
    return [*levels, *frame.items()]


def _table(columns: Iterable[tuple[object, object]], name: str) -> pa.Table:
    arrays: dict[str, pa.ChunkedArray[Any]] = {}
    seen = set()
    for label, cells in columns:
        header = str(label)
        if not header or header.lower() in seen:
            cause = f"two columns are called {header!r}" if header else "a column has no name"
            raise problem(f"{name}: {cause}", "give each its own name, index included; SQL ignores letter case")
        seen.add(header.lower())
        arrays[header] = _column(cells, f"{name}, column {header!r}")
    if len({len(array) for array in arrays.values()}) != 1:
        cause = "the columns differ in length" if arrays else "the table has no columns"
        raise problem(f"{name}: {cause}", "give a list or an array for each column, all of one length")
    return pa.table(arrays)


def _column(cells: Any, place: str) -> pa.ChunkedArray[Any]:  # noqa: ANN401
    if isinstance(cells, (str, bytes, Mapping, Set)) or not isinstance(cells, Sized):
        raise problem(f"{place}: a {type(cells).__name__} is not a column", "give a list or an array")
    column: Any = cells
    try:
        if hasattr(column, "to_arrow"):
            column = column.to_arrow()
        if not isinstance(column, (pa.Array, pa.ChunkedArray)):
            _check_times(column)
            column = pa.array(column, from_pandas=True)
        plain: pa.ChunkedArray[Any] = _plain(pa.chunked_array([column]) if isinstance(column, pa.Array) else column)
        return plain
    except _UNCONVERTED as error:
        raise problem(f"{place}: {error}", "convert it to text, numbers, dates or timestamps") from error


def _check_times(cells: Any) -> None:  # noqa: ANN401
    """PyArrow would take the first cell's type, and cut times down to dates or take them to be in UTC."""
    if getattr(getattr(cells, "dtype", None), "kind", "O") == "O":
        times = [cell for cell in cells if isinstance(cell, date) and cell == cell]
        if len({(isinstance(cell, datetime), getattr(cell, "tzinfo", None) is None) for cell in times}) > 1:
            raise ValueError("it mixes dates, times without a zone and times with one")


def _plain(column: Any) -> Any:  # noqa: ANN401
    """In a type that DuckDB takes for what it is, and compares with the columns of `readings`."""
    kind = column.type
    if getattr(kind, "extension_name", "").startswith("pandas."):
        raise ValueError(f"SQL has no type for a {kind.extension_name}")
    if pa.types.is_dictionary(kind):
        chunks = [_plain(chunk.dictionary).take(chunk.indices) for chunk in column.chunks]
        return pa.chunked_array(chunks or [_plain(pa.array([], kind.value_type))])
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_timestamp(kind):
        # Nanoseconds that are not all zero stay as they are.
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.timestamp("us", kind.tz))
    return column
