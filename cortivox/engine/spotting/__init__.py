"""Searching for keywords, and scoring what is found."""
