"""Reading labels. There is a module for each format."""
