"""Training the learned quantiser. Apart from `labels`, these modules need PyTorch: the extra `neural`."""
