"""Training acoustic models from transcribed speech."""

from cortivox.engine.training.run import train

__all__ = ["train"]
