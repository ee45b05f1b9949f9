"""Forward, backward and Viterbi for the HMM toolkit, and its emissions."""
