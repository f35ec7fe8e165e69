"""Names as SQL spells them."""

from __future__ import annotations

import functools
import re

import duckdb


def identifier(name: str) -> str:
    """Quoted only where it must be."""
    if re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in _reserved():
        return name
    return '"' + name.replace('"', '""') + '"'


@functools.cache
def _reserved() -> frozenset[str]:
    with duckdb.connect() as database:
        words = database.sql("SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'")
        return frozenset(word for (word,) in words.fetchall()) - {"time"}
