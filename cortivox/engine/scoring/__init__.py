"""From an utterance's samples to rows of senone scores."""
