"""Labelled boxes, as labelling tools save them."""
