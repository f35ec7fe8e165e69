"""What Superset needs beyond the dialect, to draw a time series. It finds this through an entry point."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from sqlalchemy import types
from superset.constants import TimeGrain
from superset.db_engine_specs.base import BaseEngineSpec
from superset.sql.parse import SQLGLOT_DIALECTS

# Superset parses each statement and writes it out again, which keeps its meaning only in the right dialect.
SQLGLOT_DIALECTS.setdefault("veilsum", SQLGLOT_DIALECTS["duckdb"])


class EngineSpec(BaseEngineSpec):  # type: ignore[misc]
    engine = "veilsum"
    engine_name = "veilsum"
    default_driver = "veilsum"
    sqlalchemy_uri_placeholder = "veilsum:////path/to/analyst"
    supports_file_upload = False

    _time_grain_expressions = {
        None: "{col}",
        TimeGrain.SECOND: "date_trunc('second', {col})",
        TimeGrain.MINUTE: "date_trunc('minute', {col})",
        TimeGrain.FIVE_MINUTES: "time_bucket(INTERVAL '5 minutes', {col})",
        TimeGrain.TEN_MINUTES: "time_bucket(INTERVAL '10 minutes', {col})",
        TimeGrain.FIFTEEN_MINUTES: "time_bucket(INTERVAL '15 minutes', {col})",
        TimeGrain.THIRTY_MINUTES: "time_bucket(INTERVAL '30 minutes', {col})",
        TimeGrain.HOUR: "date_trunc('hour', {col})",
        TimeGrain.DAY: "date_trunc('day', {col})",
        TimeGrain.WEEK: "date_trunc('week', {col})",
        TimeGrain.MONTH: "date_trunc('month', {col})",
        TimeGrain.QUARTER: "date_trunc('quarter', {col})",
        TimeGrain.YEAR: "date_trunc('year', {col})",
    }

    @classmethod
    def epoch_to_dttm(cls) -> str:
        return "to_timestamp({col})"

    @classmethod
    def convert_dttm(cls, target_type: str, dttm: datetime, db_extra: dict[str, Any] | None = None) -> str | None:
        """Superset's times have no zone, so SQL takes them to be in the task's."""
        if isinstance(cls.get_sqla_column_type(target_type), (types.Date, types.DateTime)):
            return f"TIMESTAMP '{dttm.isoformat(' ')}'"
        return None

    @classmethod
    def fetch_data(cls, cursor: object, limit: int | None = None) -> list[tuple[Any, ...]]:
        """Superset would show a time with a zone in UTC, and so draw a day's total on the day before."""
        return [tuple(map(_on_wall_clock, row)) for row in super().fetch_data(cursor, limit)]


def _on_wall_clock(value: object) -> object:
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value
