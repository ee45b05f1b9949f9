"""Exact times for English words: the built-in Gaussians align their phones near where the transducer wrote them."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from cortivox.engine.alignment.boundaries import GaussianBoundaries
from cortivox.engine.recognition.lang import PhoneLang
from cortivox.engine.search.paths import Span
from cortivox.engine.transducer.passages import Passage
from cortivox.engine.transducer.words import Written
from cortivox.models.acoustic.model import load_model
from cortivox.models.word_graph import GARBAGE
from cortivox.models.words.pronouncer import REMEMBERED_WORDS

_MARGIN = 26  # frames by which a word may leave the place where the transducer wrote it
_ENGLISH_SHARE = 0.75  # of the letters must lie in the dictionary's words, which include many foreign names
_LETTERS = re.compile(r"[^\W\d]+(?:'[^\W\d]+)?")


class EnglishTimer:
    """Threads may share it."""

    def __init__(self) -> None:
        model = load_model("en-us-gaussian")
        self.lang, self._boundaries = PhoneLang(model), GaussianBoundaries(model, 1, _MARGIN)
        self._frame_rate = model.features.sample_rate / model.features.hop
        self._hop, self._phones_of = model.features.hop, lru_cache(REMEMBERED_WORDS)(self._likeliest_phones)

    def is_english(self, words: Sequence[Written]) -> bool:
        """Judge by the dictionary."""
        spelled = _LETTERS.findall(" ".join(word.text for word in words))
        listed = (word for word in spelled if word in self.lang.pronouncer)
        return sum(map(len, listed)) >= _ENGLISH_SHARE * sum(map(len, spelled))

    def timed(self, words: list[Written], passage: Passage) -> list[Written]:
        """Return the words of a passage with exact times."""
        begins, spans, end = passage.begins, [], 0
        samples = passage.between(begins, passage.edges[-1])
        for word in words:
            start = max(round((word.start - begins) * self._frame_rate), end)
            end = max(round((word.end - begins) * self._frame_rate), start + 1)
            phones = self._phones_of(word.text)
            spans.append(Span(word.text if phones else GARBAGE, phones or (self.lang.phones.silence,), start, end, 0))
        if not spans or (start + 3) * self._hop > len(samples):
            return words
        if (edges := self._boundaries.phone_edges(spans, samples, begins)) is None:
            return words
        return [word._replace(start=times[0], end=times[-1]) for word, times in zip(words, edges, strict=True)]

    def _likeliest_phones(self, text: str) -> tuple[int, ...]:
        pronunciations = self.lang.pronouncer.phrase_pronunciations(text)
        return tuple(map(self.lang.phones.names.index, pronunciations[0])) if pronunciations else ()


@cache
def english_timer() -> EnglishTimer:
    """Return the one timer of this process."""
    return EnglishTimer()
