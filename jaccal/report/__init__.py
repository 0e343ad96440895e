"""Evidence for people: why one cell has its value, and a page about a whole run."""
