"""What a run gives its user: the completed table, its flags, a summary, and reasons to stop."""
