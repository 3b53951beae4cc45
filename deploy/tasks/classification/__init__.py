"""The classes of a whole picture."""
