"""A scorer of your own: any function from samples to a row of token scores for each frame.

This one hears the keys of a telephone, so that it needs no trained weights. A neural network goes in the same place.
"""

import numpy as np

from cortivox import CTCModel, Lexicon, Recognizer

RATE, FRAME = 8000, 160
KEYS = "123456789"
TONES = np.array([(low, high) for low in (697, 770, 852) for high in (1209, 1336, 1477)])
NAMES = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def key_scores(samples: np.ndarray) -> np.ndarray:
    """Return (frames, 1 + keys) logits: the blank, then the share of each frame's energy in each key's weaker tone."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    waves = np.exp(2j * np.pi * TONES[..., None] * np.arange(FRAME) / RATE)
    energies = np.abs(np.einsum("fs,kts->fkt", frames, waves)) ** 2 * 2 / FRAME
    shares = energies.min(axis=2) / ((frames**2).sum(axis=1, keepdims=True) + 1e-9)
    return 30 * np.column_stack([np.full(len(frames), 0.2), shares])


def dial(number: str) -> np.ndarray:
    """Return the sound of pressing some keys, in noise."""
    times, pause = np.arange(RATE // 8) / RATE, np.zeros(RATE // 8)
    presses = [np.sin(2 * np.pi * TONES[int(digit) - 1, :, None] * times).sum(axis=0) / 4 for digit in number]
    sound = np.concatenate([part for press in presses for part in (pause, press, pause)])
    return sound + np.random.default_rng(0).normal(0, 0.02, len(sound))


model = CTCModel(["<blank>", *KEYS], frame_seconds=FRAME / RATE, network=key_scores, sample_rate=RATE)
dictionary = Lexicon(dict(zip(NAMES, KEYS, strict=True)))
recognizer = Recognizer(model, grammar=f"public <number> = ({' | '.join(NAMES)})+;", dictionary=dictionary)

from_audio = recognizer.transcribe(dial("4471"), sample_rate=RATE)
from_scores = recognizer.decode(key_scores(dial("4471")))  # the same, if you would rather run the scorer yourself
assert from_audio.text == from_scores.text == "four four seven one"
for word in from_audio.words:
    print(f"{word.start:.2f}-{word.end:.2f} {word.word}")
