"""Grammars, phrase lists and keywords, on their way to a word automaton."""
