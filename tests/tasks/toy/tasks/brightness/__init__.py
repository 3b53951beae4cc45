"""A toy task: one number for a picture."""
