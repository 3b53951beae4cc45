"""Many pictures: running over sources, writing what is found, and spreading the work."""
