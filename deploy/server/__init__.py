"""`deploy serve`: a `service` that knows no protocol, and `http` as a thin layer over it."""
