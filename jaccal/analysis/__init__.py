"""Estimates from multiple imputations, under the sample's design."""
