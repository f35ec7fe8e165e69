"""The PostgreSQL protocol, for psql, drivers and BI tools. It only reads, and never spends a privacy budget."""

from veilsum.console.postgres._port import Port

__all__ = ["Port"]
