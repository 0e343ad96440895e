"""From a table to a survey: a first one by its codebook and guesses, and a wave as that was."""
