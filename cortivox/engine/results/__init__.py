"""What the engine returns, and the one step that puts it together."""

from cortivox.engine.results.record import Rejection
from cortivox.engine.results.result import AnyResult, Result
from cortivox.engine.results.segments import Segment
from cortivox.engine.results.words import AnyWord, Phone, Word, mean_confidence

__all__ = ["AnyResult", "AnyWord", "Phone", "Rejection", "Result", "Segment", "Word", "mean_confidence"]
