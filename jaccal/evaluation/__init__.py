"""How well the methods do on a given table."""
