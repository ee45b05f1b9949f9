"""From utterances to hypotheses: what may be said, and the decoders."""
