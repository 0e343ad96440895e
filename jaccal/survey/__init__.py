"""The plain data: tables, questions, answers and levels, and which cells apply."""
