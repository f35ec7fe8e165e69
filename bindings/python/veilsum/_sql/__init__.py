"""DuckDB's SQL around the core's.

DuckDB parses a statement (`database`), and its tables are found (`names`). Each `SELECT` that aggregates `readings`
is cut out as a *block* (`blocks`, `rows`), and becomes a core `SELECT` for each of its grouping sets (`parts`,
`aggregates`, `core_sql`). What the core cannot evaluate, DuckDB works out for every value of the attributes and every
round (`cases`), and the outcome is sent as a table (`lookups`). DuckDB then runs the rest on the answers (`statement`).
"""
