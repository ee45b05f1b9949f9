"""How phones sound: their HMMs, the Gaussian codebook and the learned quantiser."""
