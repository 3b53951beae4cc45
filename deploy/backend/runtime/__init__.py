"""Running a compiled model, on one device or several."""
