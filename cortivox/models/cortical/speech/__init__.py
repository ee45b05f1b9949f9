"""The three gated layers of speech: `words`, their phones' `slots`, and phone states. `layers` joins them."""

from cortivox.models.cortical.speech.layers import Pronounce, SpeechLayers

__all__ = ["Pronounce", "SpeechLayers"]
