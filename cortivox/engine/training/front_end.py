"""Choosing a front end that suits a corpus."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from statistics import median_low

import numpy as np

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.pipeline import open_recording
from cortivox.errors import CortivoxError
from cortivox.frontend.settings import FeatureSettings
from cortivox.frontend.survey import survey

MAX_SAMPLE_RATE = 16000  # speech has little to tell above 8 kHz
_PROBES, _PROBE_BLOCKS = 25, 4
_SINGLE_WORD_SECONDS = 0.8
_LOW_HZ, _TOP_SHARE = 60.0, 0.925  # the filters end below the slope of a resampler


def suitable_front_end(utterances: Sequence[Utterance], sample_rate: int | None) -> FeatureSettings:
    """Return settings for the usual sample rate and band of some of the recordings, or the defaults if none opens."""
    rates, tops, seconds, wide = [], [], [], FeatureSettings()
    step = -(-len(utterances) // _PROBES)
    for utterance in (utterance for first in range(step) for utterance in utterances[first::step]):
        with suppress(CortivoxError):
            recording = open_recording(utterance, wide.sample_rate, sample_rate)
            if blocks := list(islice(recording, _PROBE_BLOCKS)):
                rates.append(min(round(recording.source_rate), MAX_SAMPLE_RATE))
                seconds.append(recording.duration)
                tops.append(survey(np.concatenate(blocks), wide).high_hz)
        if len(rates) == _PROBES:
            break
    if not rates:
        return wide
    rate = median_low(rates)
    high_hz = min(_TOP_SHARE * rate / 2, median_low(tops))
    return FeatureSettings(
        rate,
        low_hz=_LOW_HZ,
        high_hz=high_hz,
        n_filters=26 if high_hz > 5000 else 20,
        round_filters=False,
        remove_noise=False,  # the model learns the corpus's own noise, which serves it better
        subtract_mean=median_low(seconds) >= _SINGLE_WORD_SECONDS,  # the mean of one word is the word itself
    )
