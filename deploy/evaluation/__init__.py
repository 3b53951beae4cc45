"""Checking a model: against Paddle, against labels, and for speed. Predicting never imports it."""
