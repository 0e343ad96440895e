"""All that is guessed from a table, each guess with its evidence."""
