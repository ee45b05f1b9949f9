"""Training acoustic models from transcribed speech, and adapting them to it."""

from cortivox.engine.training.run import train

__all__ = ["train"]
