"""What the engine returns, and the one step that puts it together."""

from cortivox.engine.results.result import Phone, Result, Word, mean_confidence

__all__ = ["Phone", "Result", "Word", "mean_confidence"]
