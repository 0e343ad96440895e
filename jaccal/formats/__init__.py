"""Reading and writing each format of table. The extension decides which."""
