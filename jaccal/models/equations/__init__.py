"""Chained equations: a regression for each question, on whatever is known of the others."""
