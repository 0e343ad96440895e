"""The DuckDB file of artefacts and runs. Nothing else imports DuckDB."""
