"""Running exported models with OpenVINO."""
