"""`deploy compare`: whether a new model is better than an old one."""
