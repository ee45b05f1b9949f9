"""Scenes for the speech detector to learn from: real speech, other sound or both, in a room and through a line."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from cortivox.engine.neural.noises import random_sound
from cortivox.frontend.audio import read_samples

RATE = 16000
STEP = 640  # samples for each label
NOISE, SPEECH, UNSURE = 0, 1, 2

WITH_SPEECH, INTERLUDES, MELODIES = 0.5, 0.25, 0.06  # shares of the scenes, of those with speech, and of sounds

_SURE_STEPS, _UNSURE_STEPS = 1, 4  # around speech; the rest of a fading word may be called either
_PEAK_SAMPLES = 2048
_WAVE_SAMPLES = 8192  # of one period of a note
_CROWD = 10  # so many talkers at once say nothing that can be understood


class Utterance(NamedTuple):
    """A clean recording, and which of its steps are speech."""

    samples: np.ndarray
    is_speech: np.ndarray


def recordings(folder: Path) -> list[np.ndarray]:
    """Return the samples of every file below a folder."""
    return [read_samples(path, RATE) for path in sorted(folder.rglob("*")) if path.is_file()]


class Scenes:
    """Draws scenes. A source of speech or sound is drawn by the square root of its length, so that small ones count."""

    def __init__(
        self,
        speech: Sequence[list[Utterance]],
        sounds: Sequence[list[np.ndarray]],
        rooms: list[np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        self._speech, self._sounds, self._rooms, self._rng = speech, sounds, rooms, rng
        self._speech_shares = _shares([sum(len(one.samples) for one in source) for source in speech])
        self._sound_shares = _shares([sum(map(len, source)) for source in sounds])
        self._sound_chances = [_shares(list(map(len, source))) for source in sounds]

    def draw(self, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples of a scene, and a label for each step."""
        rng, length = self._rng, n_steps * STEP
        scene, is_speech = self._noise(length), np.zeros(n_steps, bool)
        if self._happens(WITH_SPEECH):
            talk, is_speech = self._talk(n_steps)
            below = rng.uniform(-2, 20) if self._happens(0.6) else rng.uniform(20, 70)
            scene = _unit_peak(self._in_room(talk)) + scene * _gain(-below)
            if self._happens(INTERLUDES):  # as loud as the speech, and only in its pauses
                is_free = ~ndimage.maximum_filter1d(is_speech, 2 * rng.integers(2, 12) + 1)
                fading = ndimage.uniform_filter1d(np.repeat(is_free, STEP).astype(np.float32), STEP)
                scene += self._noise(length) * fading * _gain(rng.uniform(-12, 5))
        labels = np.where(ndimage.maximum_filter1d(is_speech, 2 * _UNSURE_STEPS + 1), UNSURE, NOISE)
        labels[ndimage.maximum_filter1d(is_speech, 2 * _SURE_STEPS + 1)] = SPEECH
        return self._through_line(scene), labels.astype(np.int8)

    def _happens(self, chance: float) -> bool:
        return self._rng.random() < chance

    def _utterance(self) -> Utterance:
        source = self._speech[self._rng.choice(len(self._speech), p=self._speech_shares)]
        return source[self._rng.integers(len(source))]

    def _talk(self, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Return turns by different people at different levels: whole, cut down to a word, or overlapping."""
        rng = self._rng
        talk, is_speech = np.zeros(n_steps * STEP, np.float32), np.zeros(n_steps, bool)
        at = rng.integers(n_steps * 3 // 4) if self._happens(0.5) else rng.integers(4)
        while at < n_steps:
            samples, spoken = self._utterance()
            first, count = max(spoken.argmax() - rng.integers(8), 0), n_steps
            if self._happens(0.25):
                first, count = rng.choice(np.flatnonzero(spoken)), rng.integers(7, 20)
            count = min(count, n_steps - at, len(samples) // STEP - first)
            samples, spoken = samples[first * STEP : (first + count) * STEP], spoken[first : first + count]
            if self._happens(0.1):  # a human voice that says no English, as in other languages
                samples, spoken = samples[::-1], spoken[::-1]
            talk[at * STEP : (at + count) * STEP] += _unit_peak(samples) * _gain(rng.uniform(-10, 0))
            is_speech[at : at + count] |= spoken
            at += (
                max(count + rng.integers(-10, 70), 1)
                if count > 25 or self._happens(0.5)
                else count + rng.integers(1, 4)
            )
        return talk, is_speech

    def _noise(self, length: int) -> np.ndarray:
        """Return up to three sounds at once, with a peak of one."""
        rng = self._rng
        mixture = _unit_peak(self._layer(length))
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            mixture += _unit_peak(self._layer(length)) * _gain(rng.uniform(-30, 0))
        return _unit_peak(self._in_room(mixture))

    def _layer(self, length: int) -> np.ndarray:
        rng = self._rng
        if self._happens(0.03):
            return random_sound(rng, RATE, length / RATE)
        if self._happens(MELODIES):
            return sum(_unit_peak(_melody(rng, length)) for _ in range(rng.choice([1, 1, 2])))
        if self._happens(0.02):
            talkers = (
                np.roll(np.resize(self._utterance().samples, length), rng.integers(length)) for _ in range(_CROWD)
            )
            return self._in_room(sum(map(_unit_peak, talkers)), 1)
        if self._happens(0.04):  # a voice far too slow or too fast for a person's: growls and squeaks
            speed = rng.uniform(0.25, 0.45) if self._happens(0.6) else rng.uniform(2.4, 4)
            voice = np.resize(self._utterance().samples, int(length * speed) + 2 * RATE)[RATE:]
            return np.interp(np.arange(length) * speed, np.arange(len(voice)), voice).astype(np.float32)
        if self._happens(0.1):
            return (_squeaks if self._happens(0.6) else _bubbles)(rng, length)
        number = rng.choice(len(self._sounds), p=self._sound_shares)
        layer, at = np.zeros(length, np.float32), 0 if self._happens(0.7) else rng.integers(length // 2)
        while at < length:
            if not layer.any() or self._happens(0.5):
                sound = self._sounds[number][rng.choice(len(self._sounds[number]), p=self._sound_chances[number])]
            played = self._played(sound, length - at)
            layer[at : at + len(played)] = played
            at += len(played) + rng.integers(RATE)
        if self._happens(0.25):  # swelling and fading as fast as syllables do
            knots = np.exp(rng.normal(0, rng.uniform(0.3, 1.5), 2 + int(rng.uniform(1, 12) * length / RATE)))
            layer *= np.interp(np.linspace(0, len(knots) - 1, length), np.arange(len(knots)), knots)
        return layer

    def _played(self, sound: np.ndarray, longest: int) -> np.ndarray:
        """Return a part of a sound, perhaps at another speed or backwards."""
        speed = np.exp(self._rng.uniform(-0.7, 0.45)) if self._happens(0.7) else 1.0
        first = self._rng.integers(max(len(sound) - int(longest * speed), 1))
        part = sound[first : first + int(longest * speed) + 2]
        played = np.interp(np.arange(0, len(part), speed)[:longest], np.arange(len(part)), part)
        return played[::-1] if self._happens(0.15) else played

    def _in_room(self, samples: np.ndarray, chance: float = 0.4) -> np.ndarray:
        """Colour a sound, and perhaps add the echoes of a real room."""
        rng, size = self._rng, fft.next_fast_len(len(samples) + RATE, real=True)
        spectrum = fft.rfft(samples.astype(np.float32), size)
        if self._happens(chance):
            room = self._rooms[rng.integers(len(self._rooms))]
            room = room[max(np.abs(room).argmax() - 16, 0) :][:RATE]
            spectrum *= fft.rfft(room / np.linalg.norm(room), size) + (rng.uniform(0, 2) if self._happens(0.7) else 0)
        knots = np.exp(rng.normal(0, rng.uniform(0, 0.9), 8))
        spectrum *= np.interp(np.sqrt(np.linspace(0, 49, len(spectrum))), np.arange(8), knots).astype(np.float32)
        return fft.irfft(spectrum, size)[: len(samples)]

    def _through_line(self, samples: np.ndarray) -> np.ndarray:
        """Perhaps clip the sound, narrow its band, gate it as a call does, and round it to 16 bits."""
        rng, samples = self._rng, _unit_peak(samples)
        if self._happens(0.08):
            samples = np.tanh(samples * rng.uniform(0.3, 2))
        if self._happens(0.3):
            spectrum, hertz = fft.rfft(samples), fft.rfftfreq(len(samples), 1 / RATE)
            low, high = (
                (rng.uniform(50, 350), rng.uniform(3300, 4000)) if self._happens(0.6) else (0, rng.uniform(4e3, 8e3))
            )
            samples = fft.irfft(spectrum * ((low < hertz) & (hertz < high)), len(samples))
        if self._happens(0.08):
            levels = ndimage.maximum_filter1d(samples.reshape(-1, 160).std(1), rng.integers(1, 20))
            samples = samples * np.repeat(levels > _gain(rng.uniform(-40, -22)), 160)
        samples = samples * _gain(rng.uniform(-48, -12))
        return (np.round(samples * 32768) / 32768 if self._happens(0.7) else samples).astype(np.float32)


def _squeaks(rng: np.random.Generator, length: int) -> np.ndarray:
    """Rubbing and creaking: bursts of pulses at a wavering rate, through the fixed resonances of one object."""
    times, n_knots = np.arange(length) / RATE, 2 + int(rng.uniform(2, 25) * length / RATE)
    wavering = np.interp(np.linspace(0, n_knots - 1, length), np.arange(n_knots), rng.normal(size=n_knots))
    cycles = np.cumsum(np.exp(rng.uniform(np.log(25), np.log(1200)) + rng.uniform(0.05, 0.5) * wavering)) / RATE
    pulses = np.diff(cycles.astype(int), prepend=0) * (1 + rng.uniform(0, 1) * rng.normal(size=length))
    swell = np.sin(2 * np.pi * (rng.uniform(0.5, 3) * times + rng.random())) + rng.uniform(-0.5, 0.7)
    spectrum = fft.rfft((pulses + rng.uniform(0, 0.1) * rng.normal(size=length)) * np.maximum(swell, 0))
    hertz, peaks = fft.rfftfreq(length, 1 / RATE), np.exp(rng.uniform(np.log(200), np.log(6000), rng.integers(1, 7)))
    resonances = sum(1 / (1 + 1j * rng.uniform(3, 30) * (hertz / peak - 1)) for peak in peaks)
    return fft.irfft(spectrum * resonances, length).astype(np.float32)


def _melody(rng: np.random.Generator, length: int) -> np.ndarray:
    """One line of notes in the range of a voice, with any mixture of overtones."""
    beat, lowest, attack, decay = (
        rng.uniform(0.1, 0.45),
        rng.uniform(80, 400),
        rng.uniform(0.003, 0.1),
        rng.uniform(0, 7),
    )
    starts = np.cumsum(np.append(0, rng.choice([1, 1, 2, 3], int(length / RATE / beat) + 1))) * beat
    times = np.arange(length) / RATE
    notes = np.searchsorted(starts, times, "right") - 1
    ages, left = times - starts[notes], starts[notes + 1] - times
    vibrato = 1 + rng.choice([0, 0.005, 0.02]) * np.sin(2 * np.pi * rng.uniform(4, 7) * times)
    cycles = np.cumsum(lowest * 2 ** (rng.integers(0, 15, len(starts))[notes] / 12) * vibrato) / RATE
    overtones = np.arange(1, rng.integers(3, 8000 // (2.3 * lowest) + 1) + 1)
    levels = overtones ** -rng.uniform(0.3, 2) * np.exp(rng.normal(0, rng.uniform(0, 0.8), len(overtones)))
    wave = fft.irfft(np.append(0, levels) * 1j, _WAVE_SAMPLES)
    envelope = np.minimum(np.minimum(ages, left) / attack, 1) * np.exp(-decay * ages)
    tone = wave[(cycles * _WAVE_SAMPLES).astype(int) % _WAVE_SAMPLES] * envelope
    octaves = np.log2((fft.rfftfreq(length, 1 / RATE) + 1) / rng.uniform(500, 2500))
    body = np.exp(-rng.choice([0, 0.3, 1]) * rng.uniform(0.5, 2) * octaves**2)  # as of a trumpet, an oboe or a violin
    return fft.irfft(fft.rfft(tone) * body, length).astype(np.float32)


def _bubbles(rng: np.random.Generator, length: int) -> np.ndarray:
    """Dripping, pouring and gurgling: short tones that rise as they fade."""
    sound, pitch, decay = np.zeros(length, np.float32), rng.uniform(np.log(250), np.log(2000)), rng.uniform(2.5, 5)
    for at in rng.integers(length, size=1 + int(np.exp(rng.uniform(0.5, 4)) * length / RATE)):
        times = np.arange(min(RATE // 5, length - at), dtype=np.float32) / RATE
        phase = 2 * np.pi * np.exp(rng.normal(pitch, 0.4)) * times * (1 + rng.uniform(0, 8) * times)
        sound[at : at + len(times)] += np.sin(phase) * np.exp(rng.normal(0, 0.8) - np.exp(decay) * times)
    return sound


def _shares(lengths: list[int]) -> np.ndarray:
    roots = np.sqrt(lengths)
    return roots / roots.sum()


def _gain(decibels: float) -> float:
    return 10 ** (decibels / 20)


def _unit_peak(samples: np.ndarray) -> np.ndarray:
    """Scale a sound so that its loudest eighth of a second has a power of one."""
    frames = np.pad(samples, (0, -len(samples) % _PEAK_SAMPLES)).reshape(-1, _PEAK_SAMPLES)
    return samples / np.float32(np.sqrt((frames**2).mean(1).max(initial=0)) + 1e-9)
