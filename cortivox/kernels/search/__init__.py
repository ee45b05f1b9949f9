"""The searches from scores to words, and their lattices."""
