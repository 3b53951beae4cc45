"""Where events go. None of these ever keeps a live camera waiting."""
