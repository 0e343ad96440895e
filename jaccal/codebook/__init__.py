"""What the user declared: the codebook, its conditions and its formulas."""
