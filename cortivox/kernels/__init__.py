"""Numba functions over plain arrays: no files, no classes with behaviour, no messages."""
