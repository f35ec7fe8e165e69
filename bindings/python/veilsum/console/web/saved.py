"""Saved queries, in the analyst's folder. Each is a file of its own, so two consoles cannot lose each other's."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from pathlib import Path

from veilsum.console.web.fields import Fields, Json
from veilsum.console.web.refusal import Refusal

_FORMAT = 1
_MAX_NAME = 100


class SavedQueries:
    def __init__(self, analyst: Path) -> None:
        self._folder = analyst / "queries"

    def all(self) -> Json:
        """A file that cannot be read is named, and left as it is."""
        queries, problems = [], []
        for path in sorted(self._folder.glob("*.json")):
            try:
                queries.append(_read(path))
            except (OSError, ValueError, RecursionError, Refusal):
                problems.append(f"queries/{path.name} is damaged or from a later release, so it is not listed")
        return {"queries": sorted(queries, key=lambda query: query["name"].casefold()), "problems": problems}

    def put(self, fields: Fields) -> Json:
        query = _query(fields)
        path = self._path(query["name"])
        if path.exists() and not fields.flag("replace"):
            raise Refusal("a saved query already has this name", "replace it, or choose another name", "taken")
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            _write_atomically(path, json.dumps({"format": _FORMAT, **query}, indent=2) + "\n")
        except OSError as error:
            raise self._unwritable(error) from None
        return self.all()

    def delete(self, fields: Fields) -> Json:
        try:
            self._path(fields.text("name")).unlink(missing_ok=True)
        except OSError as error:
            raise self._unwritable(error) from None
        return self.all()

    def _path(self, name: str) -> Path:
        """A name may be any text, so it is never part of a path."""
        return self._folder / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.json"

    def _unwritable(self, error: OSError) -> Refusal:
        return Refusal(f"cannot write to {self._folder}: {error.strerror}", "check its permissions and free space")


def _query(fields: Fields) -> Json:
    name = fields.text("name").strip()
    if not 0 < len(name) <= _MAX_NAME:
        raise Refusal("the name is empty or too long", f"use 1 to {_MAX_NAME} characters")
    terms = {term: fields.optional_text(term) for term in ["epsilon", "request"]}
    return {"name": name, "sql": fields.text("sql"), **terms}


def _read(path: Path) -> Json:
    stored = json.loads(path.read_bytes())
    if not isinstance(stored, dict) or stored.get("format") != _FORMAT:
        raise ValueError(path)
    return _query(Fields(stored))


def _write_atomically(path: Path, text: str) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, suffix=".draft")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
