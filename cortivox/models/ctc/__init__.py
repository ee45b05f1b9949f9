"""CTC networks as acoustic models whose phones are tokens."""
