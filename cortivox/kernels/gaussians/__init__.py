"""Scoring, adapting and training Gaussian codebooks."""
