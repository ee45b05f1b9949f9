"""Explicit vectors, and the arithmetic on them that the other kernels share."""
