"""`deploy run`: the cameras of one box, from a file that describes them to their events."""
