"""Respondents and answers that deserve a look, and the log in which a reviewer decides on them."""
