"""Choosing a front end that suits a corpus."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from statistics import median_low
from typing import NamedTuple

import numpy as np

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.inputs.sources import open_recording
from cortivox.errors import CortivoxError
from cortivox.frontend.settings import FeatureSettings
from cortivox.frontend.survey import survey

MAX_SAMPLE_RATE = 16000  # speech has little to tell above 8 kHz
_PROBES, _PROBE_BLOCKS = 25, 4
_SINGLE_WORD_SECONDS = 0.8
_LOW_HZ, _TOP_SHARE = 60.0, 0.925  # the filters end below the slope of a resampler


class _Probe(NamedTuple):
    """What the beginning of one recording shows."""

    sample_rate: int
    high_hz: float
    seconds: float


def suitable_front_end(utterances: Sequence[Utterance], sample_rate: int | None) -> FeatureSettings:
    """Return settings for the usual sample rate and band of some of the recordings, or the defaults if none opens."""
    if not (probes := list(islice(_probes(utterances, sample_rate), _PROBES))):
        return FeatureSettings()
    usual = _Probe(*map(median_low, zip(*probes, strict=True)))
    rate = min(usual.sample_rate, MAX_SAMPLE_RATE)
    high_hz = min(_TOP_SHARE * rate / 2, usual.high_hz)
    return FeatureSettings(
        rate,
        low_hz=_LOW_HZ,
        high_hz=high_hz,
        n_filters=26 if high_hz > 5000 else 20,
        round_filters=False,
        remove_noise=False,  # the model learns the corpus's own noise, which serves it better
        subtract_mean=usual.seconds >= _SINGLE_WORD_SECONDS,  # the mean of one word is the word itself
    )


def _probes(utterances: Sequence[Utterance], sample_rate: int | None) -> Iterator[_Probe]:
    """Yield a probe of each recording that opens, in an order whose beginning is spread over the corpus."""
    wide, step = FeatureSettings(), math.ceil(len(utterances) / _PROBES)
    for utterance in chain.from_iterable(utterances[first::step] for first in range(step)):
        with suppress(CortivoxError):
            recording = open_recording(utterance, wide.sample_rate, sample_rate)
            if blocks := list(islice(recording, _PROBE_BLOCKS)):
                high_hz = survey(np.concatenate(blocks), wide).high_hz
                yield _Probe(round(recording.source_rate), high_hz, recording.duration)
