"""Fit a model to a survey, fill a wave from it, and keep it in a file."""
