"""Cutting a signal into utterances, and dropping the long pauses between them.

Speech is told from its background by change, not by level: it rises, in some frequency band, above the quietest
moment of the last second and a half. Silence, steady noise and tones never do. Lengths here count steps of 50 ms.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cortivox.frontend.samples import NO_SAMPLES
from cortivox.kernels.signal.speech_detection import BAND_LANES, N_BANDS, SAMPLES, Detector, measure_steps

STEP_SECONDS = 0.05
_BANDS_HZ = np.array([(250, 800), (900, 2000), (2200, 3800)])
_BACKGROUND_STEPS = 30
_RISE = 2.5  # the ratio of energies by which two steps in a row must exceed the background
_AUDIBLE = 10**-3.5  # beside the recent peak; anything fainter is breath or echo
_LOUD = 10**-1.5  # likewise; speech never stays below this for long, but a breath or a rustle after it may
_PEAK_DECAY = 10**-0.05  # 10 dB a second
_DIGITAL_SILENCE = 1e-24

_MARGIN = 5  # kept on either side of speech
_ONSET = 2  # speech is confirmed this long after it began
_OPENING = 20  # speech may have been there from the first sample, before any background was heard
_FILE_PAUSE, _LIVE_PAUSE, _HURRIED_PAUSE = 20, 11, 4  # each ends an utterance; the last, a long live one
FILE_PAUSE_SECONDS = _FILE_PAUSE * STEP_SECONDS
_LIVE_LULL = 15  # without a loud step; it ends a live utterance as a pause does
_LONG, _LONGEST = 400, 600  # an utterance is cut at a good moment after the first, and by the second at any
_SHORTEST_REST = 30  # a forced cut leaves at least this much for the next utterance


class Piece(NamedTuple):
    """Consecutive samples of an utterance. `final` ends the utterance; a final piece of a live one may be empty."""

    start_sample: int
    samples: np.ndarray
    final: bool


class Segmenter:
    """Finds the utterances of one signal, whatever its level and however it is split among calls to `feed`.

    With `live`, samples are passed on while the speech continues, and half a second of pause ends an utterance.
    Without, each piece is a whole utterance, and only a pause of a second ends one. None is longer than 30 s.

    >>> segmenter = Segmenter(16000, live=False)
    >>> segmenter.feed(np.zeros(48000, np.float32)) + segmenter.finish()
    []
    """

    def __init__(self, sample_rate: int, live: bool) -> None:
        self._live, self._pause, self._lull = live, _LIVE_PAUSE, _LIVE_LULL
        self._step = round(STEP_SECONDS * sample_rate)
        self._detector = _new_detector(sample_rate)
        self._kept = [NO_SAMPLES]  # the samples from `_kept_from` on
        self._kept_from = self._n_samples = 0
        self._now = 0  # steps judged so far
        self._energies: deque[float] = deque(maxlen=_LONGEST)
        self._peak = 0.0  # the loudest recent energy, fading
        self._rising = False  # whether the latest step stood out from the background
        self._start: int | None = None  # the first step of the open utterance
        self._speech_end = 0  # the step after the latest speech
        self._loud_end = 0  # likewise, after the latest that was loud or began an utterance
        self._passed = 0  # samples before this one were passed on or dropped

    @property
    def patience(self) -> int:
        """How many more samples it takes, at the least, to end an utterance. Feeding fewer can be put off."""
        if self._start is None:
            earliest = self._now + _LIVE_PAUSE
        else:
            earliest = min(self._speech_end + self._pause, self._loud_end + self._lull, self._start + _LONG)
        return max(earliest, self._now + 1) * self._step - self._n_samples

    def wait_longer(self) -> None:
        """End a live utterance only at a pause as long as a file's, for a caller who can tell sooner ends itself."""
        self._pause, self._lull = _FILE_PAUSE, _FILE_PAUSE + _LIVE_LULL - _LIVE_PAUSE

    def feed(self, samples: np.ndarray) -> list[Piece]:
        """Take mono float32 samples of shape (samples,), and return the pieces that they complete."""
        self._kept.append(samples)
        self._n_samples += len(samples)
        if self._n_samples < (self._now + 1) * self._step:
            self._kept[-1] = samples.copy()  # the caller may fill its buffer again
            return []
        self._kept = [np.concatenate(self._kept, dtype=np.float32)]
        pieces = []
        for energy, contrast in self._measure_new_steps():
            self._now += 1
            if self._judge_step(energy, contrast):
                self._hear_speech()
            elif self._start == 0 and self._now <= _BACKGROUND_STEPS:
                self._judge_opening_again()
            if self._start is not None and (cut := self._cut(self._now - self._start)) is not None:
                pieces.append(self._close(cut))
        if self._live and self._start is not None:
            certain = min(self._now, self._speech_end + _MARGIN) * self._step
            if certain > self._passed:
                pieces.append(self._take(certain, final=False))
        self._forget()
        return pieces

    def finish(self) -> list[Piece]:
        """End the signal, and return what is left of its last utterance."""
        self._kept = [np.concatenate(self._kept, dtype=np.float32)]
        if not self._speech_end and self._now <= _OPENING and self._n_samples and np.ptp(self._kept[0]) > 0:
            self._start, self._speech_end = 0, self._now  # too short to show a background; perhaps a trimmed word
        if self._start is None:
            return []
        self._start = None
        is_unsure = self._now <= _BACKGROUND_STEPS or self._ends_on_a_rise()
        stop = self._n_samples if is_unsure else (self._speech_end + _MARGIN) * self._step
        return [self._take(min(self._n_samples, stop), final=True)]

    def _ends_on_a_rise(self) -> bool:
        """Whether a sound began too near the end of the signal to be confirmed as speech."""
        rest, measures = self._kept[0][self._now * self._step - self._kept_from :], np.empty((1, 2))
        measure_steps(self._detector, rest[None], self._now, measures)
        return self._rising or measures[0, 0] > _RISE * self._energies[-1]

    def _measure_new_steps(self) -> list[list[float]]:
        """Return the energy of each whole step that has not been judged, and its contrast with the background."""
        first, stop = self._now * self._step, self._n_samples // self._step * self._step
        steps = self._kept[0][first - self._kept_from : stop - self._kept_from].reshape(-1, self._step)
        if not self._now:
            self._detector.delays[SAMPLES] = steps[0, 0]  # a constant offset is no onset
        measures = np.empty((len(steps), 2))
        measure_steps(self._detector, steps, self._now, measures)
        return measures.tolist()

    def _judge_step(self, energy: float, contrast: float) -> bool:
        """Take in the measures of the latest step, and say whether it is speech."""
        self._energies.append(energy)
        self._peak = max(energy, self._peak * _PEAK_DECAY, _DIGITAL_SILENCE)
        was_rising = self._rising
        self._rising = contrast > _RISE and energy > _AUDIBLE * self._peak
        return (was_rising and self._rising) or (not self._speech_end and self._opening_has_faded())

    def _opening_has_faded(self) -> bool:
        """Whether the signal began louder than it is now, as one does that starts in the middle of a word."""
        if not 2 * _ONSET <= self._now <= _OPENING:
            return False
        energies = self._energies
        return min(energies[0], energies[1]) > _RISE * max(energies[-1], energies[-2], _DIGITAL_SILENCE)

    def _hear_speech(self) -> None:
        if self._start is None:
            from_the_top = not self._speech_end and self._now <= _OPENING
            self._start = 0 if from_the_top else max(self._now - _ONSET - _MARGIN, self._passed // self._step)
            self._passed, self._loud_end = self._start * self._step, self._now
        self._speech_end = self._now
        if self._energies[-1] > _LOUD * self._peak:
            self._loud_end = self._now

    def _judge_opening_again(self) -> None:
        """Let a later quiet be the background of the first steps, which had only speech to be compared with."""
        energies = self._energies
        floor = max(_RISE * max(energies[-1], energies[-2]), _AUDIBLE * self._peak)
        for step in range(self._speech_end, self._now):
            if min(energies[step - 1], energies[step]) > floor:
                self._speech_end = step + 1

    def _cut(self, length: int) -> int | None:
        """Return the step at which the open utterance ends, if that can be said now."""
        pause = self._now - self._speech_end
        if self._live:
            is_over = length >= _LONGEST or self._now - self._loud_end >= self._lull
            if is_over or pause >= (self._pause if length < _LONG else _HURRIED_PAUSE):
                return min(self._speech_end + _MARGIN, self._now)
        elif pause >= _FILE_PAUSE or (length >= _LONGEST and pause >= _MARGIN):
            return self._speech_end + _MARGIN
        elif length >= _LONGEST:
            return self._quietest_late_step()
        return None

    def _quietest_late_step(self) -> int:
        """Return where best to cut an utterance that has reached the longest length without a pause."""
        levels = np.log(np.array(self._energies)[_LONG:-_SHORTEST_REST])
        window = np.hanning(2 * _MARGIN + 2)
        return self._now - _LONGEST + _LONG + int(np.convolve(levels, window, "valid").argmin()) + len(window) // 2

    def _close(self, cut: int) -> Piece:
        self._start = cut if cut < self._speech_end else None
        return self._take(cut * self._step, final=True)

    def _take(self, stop: int, final: bool) -> Piece:
        first, self._passed = self._passed, stop
        return Piece(first, self._kept[0][first - self._kept_from : stop - self._kept_from], final)

    def _forget(self) -> None:
        """Drop the samples that no utterance can still claim."""
        needed = self._passed
        if self._start is None:
            needed = max(needed, (self._now - _OPENING) * self._step)
        self._kept = [self._kept[0][needed - self._kept_from :]]
        self._kept_from = needed


def whole_utterances(blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[Piece]:
    """Yield one piece for each utterance in the blocks of a recording."""
    segmenter = Segmenter(sample_rate, live=False)
    for block in blocks:
        yield from segmenter.feed(block)
    yield from segmenter.finish()


def _new_detector(sample_rate: int) -> Detector:
    return Detector(*_band_filters(sample_rate), np.zeros((3, BAND_LANES)), np.zeros((_BACKGROUND_STEPS, N_BANDS)))


@lru_cache(maxsize=8)
def _band_filters(sample_rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the feedback and gain of a second-order band-pass filter for each band, by the bilinear transform."""
    low, high = np.tan(np.pi * _BANDS_HZ.T / max(sample_rate, 8000))
    width, centre_squared = high - low, low * high
    scale = 1 + width + centre_squared
    feedback = np.stack((2 * (1 - centre_squared) / scale, (width - 1 - centre_squared) / scale))
    return np.pad(feedback, [(0, 0), (0, BAND_LANES - N_BANDS)]), (width / scale) ** 2
