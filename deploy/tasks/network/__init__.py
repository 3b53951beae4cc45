"""The raw outputs of any model that takes a picture."""
