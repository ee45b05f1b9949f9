"""Other people's large networks on our own kernels: from the download to the encoded steps."""
