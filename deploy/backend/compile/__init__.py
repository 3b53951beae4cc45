"""A model's first load: its networks, their tuning, their check, and what the cache keeps."""
