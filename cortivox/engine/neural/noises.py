"""Synthetic sounds that are not speech: hiss, rumble, hum, tones, tunes, sirens, knocks and clatter."""

from collections.abc import Callable

import numpy as np

Sound = Callable[[np.random.Generator, np.ndarray], np.ndarray]


def random_sound(rng: np.random.Generator, sample_rate: int, seconds: float) -> np.ndarray:
    """Return float32 samples of unit power: one kind of sound over a faint wash, or two kinds mixed."""
    times = np.arange(round(seconds * sample_rate)) / sample_rate
    first, second = _KINDS[rng.integers(len(_KINDS))], _KINDS[rng.integers(len(_KINDS))]
    second, decibels = (second, rng.uniform(-15, 0)) if rng.random() < 0.3 else (_wash, rng.uniform(-70, -15))
    mixture = _unit_power(first(rng, times)) + _unit_power(second(rng, times)) * 10 ** (decibels / 20)
    return _unit_power(mixture).astype(np.float32)


def _unit_power(samples: np.ndarray) -> np.ndarray:
    return samples / np.sqrt(np.mean(samples**2) + 1e-20)


def _curve(rng: np.random.Generator, n_knots: int, n_points: int) -> np.ndarray:
    return np.interp(np.linspace(0, n_knots - 1, n_points), np.arange(n_knots), rng.standard_normal(n_knots))


def _wash(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    """Steady noise, from white to brown, with resonances."""
    spectrum = np.fft.rfft(rng.standard_normal(len(times)))
    hertz = np.fft.rfftfreq(len(times), times[1])
    ripple = np.exp(rng.uniform(0, 1) * _curve(rng, int(rng.integers(3, 40)), len(hertz)))
    return np.fft.irfft(spectrum * ripple * (hertz + 50) ** -rng.uniform(0, 1.2), len(times))


def _gusts(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    n_knots = 2 + int(times[-1] * rng.uniform(0.5, 10))
    gusts = [_wash(rng, times) * np.exp(rng.uniform(0.3, 1.3) * _curve(rng, n_knots, len(times))) for _ in range(2)]
    return np.add(*gusts)


def _knocks(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    onsets = np.sort(np.append(rng.uniform(0, times[-1], rng.integers(2, 30)), 0))
    latest = np.searchsorted(onsets, times, side="right") - 1
    envelope = np.exp((onsets[latest] - times) / np.exp(rng.uniform(-6, -1.5))) * rng.random(len(onsets))[latest]
    return envelope * (_wash if rng.random() < 0.7 else _tone)(rng, times)


def _harmonics(rng: np.random.Generator, times: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum(pitch) * times[1]
    numbers = np.arange(1, rng.choice([1, 3, 8, 20]) + 1)
    levels = rng.uniform(0.2, 1, len(numbers)) * numbers ** -rng.uniform(0.3, 2)
    partials = [np.sin((number * phase).astype(np.float32)) * (number * pitch < 0.5 / times[1]) for number in numbers]
    return levels @ np.array(partials)


def _tone(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    """Hum, a whistle, a beep or a siren."""
    sweep = rng.choice([0, 0, 0.02, 0.3]) * np.sin(2 * np.pi * rng.uniform(0.2, 6) * times)
    switched_on = np.sin(2 * np.pi * rng.uniform(0.3, 4) * times) > rng.choice([-2, -2, 0])
    return _harmonics(rng, times, np.exp(rng.uniform(np.log(50), np.log(3500)) + sweep)) * switched_on


def _tune(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    """A few voices of plucked or held notes."""
    beat, music = rng.uniform(0.12, 0.5), np.zeros(len(times))
    for _ in range(rng.integers(1, 5)):
        notes, ages = np.divmod(times, beat * rng.choice([1, 2, 4]))
        semitones = rng.integers(-30, 10) + rng.integers(0, 13, int(notes[-1]) + 1)[notes.astype(int)]
        envelope = np.minimum(ages / rng.uniform(0.003, 0.05), 1) * np.exp(-ages * rng.uniform(0, 10))
        music += _harmonics(rng, times, 440 * 2 ** (semitones / 12)) * envelope
    return music


_KINDS: tuple[Sound, ...] = (_wash, _wash, _wash, _gusts, _gusts, _knocks, _tone, _tune, _tune)
