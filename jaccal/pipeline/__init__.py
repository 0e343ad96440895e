"""The stages as plain functions, which the tasks, `--direct` and the estimators all call."""
