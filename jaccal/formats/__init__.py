"""Files in and out. The extension decides the format."""
