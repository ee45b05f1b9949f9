"""Calls and stereo against their plain counterparts, and the cost of reading compressed audio."""

import tempfile
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path

import av
import click
import jiwer
import numpy as np
import soxr
from scipy.signal import fftconvolve

from benchmarks.measure import data_folder, machine, print_table, race
from cortivox import Recognizer, read_samples
from cortivox.engine.batch.corpus import Utterance, read_corpus

RATE = 16000
_TURNS = 5  # of each talker
_OVERLAP = 0.3  # the next turn starts this share before the end of one
_LEVEL, _NOISE = 0.05, 10 ** (-90 / 20)
_ENCODINGS = [("mp3", "libmp3lame", 44100), ("opus", "libopus", 48000), ("mp4", "aac", 48000)]


def _late(signal: np.ndarray, seconds: float) -> np.ndarray:
    return np.pad(signal, (round(seconds * RATE), 0))[: len(signal)]


def _in_a_room(signal: np.ndarray, seed: int) -> np.ndarray:
    echoes = np.random.default_rng(seed).normal(size=6400) * np.logspace(0, -3, 6400)
    echoes[0] = np.linalg.norm(echoes)
    return fftconvolve(signal, echoes / np.linalg.norm(echoes))[: len(signal)]


# For each: the gain of the second line, and what leaks into a line from the other talker.
_CALLS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "overlap": (1, np.zeros_like),
    "one side 35 dB down": (1 / 56, np.zeros_like),
    "leak at -20 dB": (1, lambda talker: _late(talker, 0.005) / 10),
    "both": (1 / 56, lambda talker: _late(talker, 0.005) / 10),
    "room's leak at -15 dB": (1, lambda talker: _in_a_room(talker, 0) / 5.6),
    "echo at -20 dB after 0.2 s": (1, lambda talker: _late(talker, 0.2) / 10),
}


@click.command()
@click.option("--calls", "n_calls", default=10, show_default=True, help="Calls of about a minute; 0 for none.")
@click.option("--seconds", default=120, show_default=True, help="Of the conversation that is timed; 0 for none.")
def command(n_calls: int, seconds: int) -> None:
    """Count the errors on calls made of LibriSpeech's talkers, and time stereo and compressed audio."""
    click.echo(machine())
    recognizer = Recognizer()
    if n_calls:
        _count_errors(recognizer, n_calls)
    if seconds:
        _time(recognizer, seconds)


def _count_errors(recognizer: Recognizer, n_calls: int) -> None:
    corpus = read_corpus(data_folder("librispeech-dev-clean"))
    talkers = [list(own)[:_TURNS] for _, own in groupby(corpus, lambda utterance: utterance.speaker)]
    pairs = list(zip(talkers[::2], talkers[1::2], strict=False))[:n_calls]
    calls = [_call(*pair) for pair in pairs]
    said = [" ".join(str(turn.text).lower() for turn in turns) for pair in pairs for turns in pair]
    transcribe, alone, rows = partial(recognizer.transcribe, sample_rate=RATE, jobs=1), {}, []
    for name, (gain, leak) in _CALLS.items():
        if gain not in alone:
            sides = (side for call in calls for side in _noisy(call * [1, gain]).T)
            alone[gain] = 100 * jiwer.wer(said, [transcribe(side).text for side in sides])
        leaky = (
            np.stack([one + leak(other), gain * (other + leak(one))], axis=1) for one, other in map(np.transpose, calls)
        )
        results = [transcribe(_noisy(call)) for call in leaky]
        heard = [" ".join(w.word for w in result.words if w.channel == side) for result in results for side in (1, 2)]
        rows.append((name, 100 * jiwer.wer(said, heard), alone[gain]))
    title = f"Word errors in {len(calls)} calls, {len(' '.join(said).split()):,} words"
    print_table(title, ["call", "default, %", "each side alone and without leaks, %"], rows)


def _call(*talkers: list[Utterance]) -> np.ndarray:
    frames, now, free = np.zeros((400 * RATE, 2), np.float32), RATE // 2, [0, 0]
    for turns in zip(*talkers, strict=False):
        for side, turn in enumerate(turns):
            samples, now = read_samples(turn.usable_path, RATE), max(now, free[side])
            frames[now : now + len(samples), side] = samples * _LEVEL / samples.std()
            now, free[side] = now + round(len(samples) * (1 - _OVERLAP)), now + len(samples) + RATE // 3
    return frames[: max(free)].copy()


def _noisy(frames: np.ndarray) -> np.ndarray:
    return (frames + np.random.default_rng(0).normal(0, _NOISE, frames.shape)).astype(np.float32)


def _time(recognizer: Recognizer, seconds: int) -> None:
    talk = read_samples(read_corpus(data_folder("consultations"))[0].usable_path, RATE, end=seconds)
    stereo = np.stack([_in_a_room(talk, 1), _in_a_room(talk, 2)], axis=1).astype(np.float32)
    signals = {"stereo": stereo, "mono mix": stereo.mean(axis=1)}
    runs = {name: partial(recognizer.transcribe, signal, RATE, jobs=1) for name, signal in signals.items()}
    times, texts = race(runs, rounds=3), {name: run().text for name, run in runs.items()}
    rows = [
        (name, 1000 * times[name].median / seconds, 100 * jiwer.wer(texts["mono mix"], texts[name])) for name in runs
    ]
    print_table("Two microphones in a room", ["input", "CPU ms for each second", "words unlike the mix's, %"], rows)
    with tempfile.TemporaryDirectory() as folder:
        paths = [_encoded(Path(folder), signal, *kind) for kind in _ENCODINGS for signal in (talk[:, None], stereo)]
        times = race({path.name: partial(read_samples, path, RATE) for path in paths}, rounds=3)
    print_table(
        "Reading", ["file", "CPU ms for each second"], [(n, 1000 * t.median / seconds) for n, t in times.items()]
    )


def _encoded(folder: Path, frames: np.ndarray, suffix: str, codec: str, rate: int) -> Path:
    layout = "mono" if frames.shape[1] == 1 else "stereo"
    frame = av.AudioFrame.from_ndarray(soxr.resample(frames, RATE, rate).reshape(1, -1), format="flt", layout=layout)
    frame.sample_rate, path = rate, folder / f"{layout}-{rate}.{suffix}"
    with av.open(str(path), "w") as container:
        track = container.add_stream(codec, rate=rate, layout=layout)
        container.mux(track.encode(frame) + track.encode(None))
    return path
