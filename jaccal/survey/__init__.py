"""What a table means: its codebook, questions, cell states and coding."""
