"""How well the methods do on a given table, and inference from multiple imputations."""
