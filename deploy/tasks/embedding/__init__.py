"""One vector for a picture."""
