"""A run from its settings to its published files, in one order whoever runs the stages."""
