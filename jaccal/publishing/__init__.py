"""Putting results in place, whole or not at all, in files and in databases."""
