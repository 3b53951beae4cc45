"""Following objects from frame to frame, and telling what they do."""
