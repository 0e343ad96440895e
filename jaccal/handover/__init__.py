"""The tables that a run hands over: the filled one, its flags, and their layouts."""
