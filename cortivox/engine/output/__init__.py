"""Results as text: the output formats, and word error rates."""
