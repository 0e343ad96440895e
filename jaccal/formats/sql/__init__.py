"""Writing tables into a database: what PostgreSQL and DuckDB have in common."""
