"""What is known: sounds, words and what may be said."""
