"""The fitted model: fitting it, filling a wave from it, and keeping it in a file."""
