"""N-gram language models: querying, estimating and mixing."""
