"""Training the learned quantiser. Apart from `labels` and `noises`, these modules need PyTorch: the extra `neural`."""
