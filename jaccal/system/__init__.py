"""The machine underneath: its threads, its files and their faults. It knows nothing of surveys."""
