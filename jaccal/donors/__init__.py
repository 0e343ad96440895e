"""Neighbours, votes, models and draws: arrays in, arrays out."""
