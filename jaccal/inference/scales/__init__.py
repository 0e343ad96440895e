"""Find the order of a scale in words: from its labels, or else from the other answers."""
