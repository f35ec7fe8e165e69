"""The analyst's own tables, which SQL can join to `readings`."""

from __future__ import annotations

import os

import pyarrow as pa
import pyarrow.csv

from veilsum._frames import Data


def own_table(data: Data, name: str) -> pa.Table:
    return pyarrow.csv.read_csv(data) if isinstance(data, (str, os.PathLike)) else pa.table(data)
