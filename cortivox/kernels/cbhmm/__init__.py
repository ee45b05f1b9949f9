"""The cascaded bidirectional HMM: its filters, smoothers and best routes."""
