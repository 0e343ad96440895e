"""The DuckDB file of artefacts and runs."""
