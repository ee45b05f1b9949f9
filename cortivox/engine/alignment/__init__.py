"""The steps of aligning real text: reading it, finding its words, choosing among them, and refining their times."""
