"""From samples to band energies and cepstra."""
