"""Finding devices, what each computes in, and why one is missing."""
