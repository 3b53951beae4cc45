"""Where things are on a picture, and how they overlap."""
