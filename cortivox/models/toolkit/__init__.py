"""The HMM toolkit: inference as plain functions, and models that learn."""
