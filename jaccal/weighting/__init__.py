"""Raking: weights that bring a sample's margins to the population's."""
