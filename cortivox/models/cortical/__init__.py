"""The parts of the CBHMM: its layers, recursions, best paths, projection and training."""
