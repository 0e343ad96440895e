"""Judge what the blanks of each question mean. Only those that seem to be gaps are filled."""
