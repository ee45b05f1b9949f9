"""CTC networks as one more source of scores for the beam search."""
