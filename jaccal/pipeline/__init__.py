"""The stages of a run, from its settings to its published files.

A stage is a function that takes the `Run` and the keys of earlier results, and returns the key of
its own. `direct.py` calls them in memory. Each Prefect task is one of them, given a `StoredRun`.
"""
