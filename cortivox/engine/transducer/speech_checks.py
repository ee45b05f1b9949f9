"""Where the built-in speech detector corrects a transducer: speech that got no words, and words for other sound.

It listens only where there is doubt, so on ordinary talk it costs next to nothing.
"""

from collections.abc import Iterator
from itertools import groupby
from statistics import fmean

import numpy as np

from cortivox.engine.scoring.speech import STEP_SECONDS, speech_probabilities
from cortivox.engine.transducer.passages import Passage
from cortivox.engine.transducer.words import Written
from cortivox.engine.tuning.calibration import Calibration

_LONG_GAP = 1.2  # seconds without a word
_LEAST_SPEECH, _LEAST_LONE_SPEECH = 0.6, 0.1  # seconds in a gap beside words, and in a passage without any
_SURELY_SPEECH = 0.9
_WORD_EDGE = 0.25  # seconds by which a word's sound may outlast its tokens
_ECHO = 2 * _WORD_EDGE
_SURE_WORDS = 0.8  # the mean confidence of an utterance that is taken for speech unheard
_LEAST_EVIDENCE = 1.15  # for any other word: that mean, plus the best chance of speech...
_NEAR = 1.0  # ...within so many seconds


def missed_speech(passage: Passage, words: list[Written]) -> Iterator[tuple[float, float]]:
    """Yield the start and end of each stretch that has speech and no words."""
    starts = [passage.begins, *(word.end + _WORD_EDGE / 2 for word in words)]
    ends = [*(word.start - _WORD_EDGE / 2 for word in words), passage.edges[-1]]
    for start, end in zip(starts, ends, strict=True):
        if end - start >= _LONG_GAP or not words:
            steps = np.flatnonzero(speech_probabilities(passage.between(start, end)) > _SURELY_SPEECH) * STEP_SECONDS
            if len(steps) * STEP_SECONDS >= (_LEAST_SPEECH if words else _LEAST_LONE_SPEECH):
                yield max(start, start + float(steps[0]) - _WORD_EDGE), min(end, start + float(steps[-1]) + _WORD_EDGE)


def without_echoes(found: list[Written], words: list[Written]) -> list[Written]:
    """Return the words of a stretch, less a first or a last that is only the edge of its neighbour among `words`."""

    def is_echo(new: Written) -> bool:
        return any(
            old.letters == new.letters and max(old.start - new.end, new.start - old.end) < _ECHO for old in words
        )

    return found[is_echo(found[0]) : len(found) - is_echo(found[-1])]


def without_noise(passage: Passage, words: list[Written], confidence: Calibration[Written]) -> list[Written]:
    """Return the words that have speech near them. The less sure the transducer is, the surer the detector must be."""
    kept = []
    for number, run in groupby(words, lambda word: passage.utterance_of(word.start, word.end)):
        said, start = list(run), passage.edges[number]
        if (sureness := fmean(map(confidence, said))) < _SURE_WORDS:
            chances = speech_probabilities(passage.cuts[number].signal)
            speech = start + np.flatnonzero(sureness + chances > _LEAST_EVIDENCE) * STEP_SECONDS
            said = [word for word in said if any((word.start - _NEAR < speech) & (speech < word.end + _NEAR))]
        kept += said
    return kept
