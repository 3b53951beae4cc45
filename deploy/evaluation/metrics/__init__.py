"""Each task's accuracy against labels."""
