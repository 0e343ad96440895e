"""Write a commented codebook from a table's guesses, for a person to check and edit."""
