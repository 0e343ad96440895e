"""`python -m jaccal`."""

from jaccal.cli.main import main

main()
