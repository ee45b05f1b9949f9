"""Neural networks on 8-bit products."""
