"""Aligning frames with a graph of HMM states."""
