"""The HTTP server behind `deploy serve`."""
