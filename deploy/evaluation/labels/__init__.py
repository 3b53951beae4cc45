"""Label files, in each format."""
