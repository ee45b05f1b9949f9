"""Spelling rules and n-gram files."""
