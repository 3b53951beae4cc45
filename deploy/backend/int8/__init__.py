"""Quantising a network with NNCF."""
