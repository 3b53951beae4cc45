"""Jobs that judge or improve a model."""
