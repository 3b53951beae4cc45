"""Reading and writing video, and following a live stream."""
