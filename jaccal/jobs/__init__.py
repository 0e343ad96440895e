"""Jobs: cleaning that is set up once, and runs with nobody watching."""
