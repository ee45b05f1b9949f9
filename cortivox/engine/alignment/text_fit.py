"""Whether a text and a recording belong together, and how well."""

from dataclasses import dataclass

from cortivox.errors import InputError

POOR_FIT = "fits its text badly"
_SOME_PHONES, _MANY_PHONES = 10, 30
_CHANCE_SHARE, _FAIR_SHARE, _GOOD_SHARE = 0.1, 0.4, 0.8
_LEAST_CONFIDENCE, _GOOD_CONFIDENCE = 0.5, 0.8


@dataclass(frozen=True)
class TextFit:
    """What was found of a text in one recording."""

    n_tokens: int
    n_heard: int  # the tokens with times
    n_phones: int  # of those
    mean_confidence: float  # of those
    word_seconds: float  # that those last
    other_seconds: float  # of sound that is neither those nor a pause

    @property
    def confidence(self) -> float:
        """The words' mean confidence, less the share of the text that was not heard and of the sound that it lacks."""
        return self.mean_confidence * self._text_share * self._sound_share

    def check(self, name: str) -> tuple[str, ...]:
        """Return warnings about a poor fit, or raise `InputError` if the few words found may be there by chance."""
        if not self.word_seconds + self.other_seconds:
            raise InputError(f"{name}: holds no speech to align the text with")
        if not self._is_beyond_chance:
            is_too_short = self.mean_confidence >= _LEAST_CONFIDENCE and self._sound_share >= _GOOD_SHARE
            cause = (
                f"is too short for its text of {self.n_tokens:,} words" if is_too_short else "does not match its text"
            )
            raise InputError(f"{name}: {cause}")
        faults = [
            (self._text_share < _GOOD_SHARE, f"{self.n_tokens - self.n_heard:,} of {self.n_tokens:,} words not heard"),
            (self._sound_share < _GOOD_SHARE, f"{self.other_seconds:,.1f} s of sound that the text lacks"),
            (self.mean_confidence < _GOOD_CONFIDENCE, f"a mean confidence of {self.mean_confidence:.2f}"),
        ]
        found = [message for is_fault, message in faults if is_fault]
        return (f"{name}: {POOR_FIT}: {', '.join(found)}",) if found else ()

    @property
    def _is_beyond_chance(self) -> bool:
        """The fewer words were found, the more of the text and of the sound they must account for."""
        if self.n_phones >= _MANY_PHONES:
            return max(self._text_share, self._sound_share) >= _CHANCE_SHARE
        if self.mean_confidence < _LEAST_CONFIDENCE or self._text_share < _FAIR_SHARE:
            return False
        return self._sound_share >= _FAIR_SHARE or (self.n_phones >= _SOME_PHONES and self._text_share >= _GOOD_SHARE)

    @property
    def _text_share(self) -> float:
        return self.n_heard / self.n_tokens

    @property
    def _sound_share(self) -> float:
        return self.word_seconds / (self.word_seconds + self.other_seconds)
