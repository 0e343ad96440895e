"""Find the rules that a table's answers keep, though nobody declared them."""
