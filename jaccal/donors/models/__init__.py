"""Models that give every bit a probability, from the rest of its row."""
