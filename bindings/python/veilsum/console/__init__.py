"""The analyst's console: a web page and a PostgreSQL port over one session."""
