"""How work is run: arrays in chunks, threads, worker processes and progress."""
