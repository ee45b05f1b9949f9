"""Live streams against files: errors, chunk sizes, delay, CPU time, and drift and memory over many hours."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks import systems
from benchmarks.measure import data_folder, in_own_process, machine, peak_megabytes, print_table, race
from benchmarks.systems import RATE
from cortivox import Aligner, KeywordSpotter, Recognizer, Result
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.output.error_rate import count_errors
from cortivox.frontend.audio import read_samples

_PARTS = ("errors", "chunks", "delay", "cpu", "endurance")
_TEN_MS = RATE // 100
_CHUNK_SIZES = (37, _TEN_MS, 4096, 10**9)
_FEW = 10  # utterances for the parts that need no more
_BEAT_SECONDS = 0.25
_SAMPLE = Path(__file__).parents[1] / "samples" / "sample.flac"
_PERIOD_SECONDS = 6  # of the sample and a pause, in the endurance run


@click.command()
@click.option("--part", "parts", type=click.Choice(_PARTS), multiple=True, default=_PARTS, help="Default: all.")
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Use only every N-th utterance.")
@click.option("--hours", type=click.FloatRange(0.05), default=10.0, show_default=True, help="Of the endurance run.")
@click.option("--peer", is_flag=True, help="Also count PocketSphinx's errors, which takes about as long as the audio.")
@click.option("--model", default="en-us", show_default=True)
def command(parts: Sequence[str], every: int, hours: float, peer: bool, model: str) -> None:
    """Feed LibriSpeech to streams in 16-bit chunks, each utterance to a new stream."""
    click.echo(machine())
    if set(parts) - {"endurance"}:
        utterances, recognizer = read_corpus(data_folder("librispeech-dev-clean"))[::every], Recognizer(model)
        few = utterances[:: -(-len(utterances) // _FEW)]
    if "errors" in parts:
        print_table("Word errors, %", ("system", "file", "stream"), _error_rows(recognizer, utterances, peer))
    if "chunks" in parts:
        same = sum(_is_the_same_for_any_chunks(recognizer, _pcm(utterance)) for utterance in few)
        print_table(f"Chunks of {_CHUNK_SIZES} samples", ("utterances", "with identical results"), [(len(few), same)])
    if "delay" in parts:
        header = ("result", "cases", "median, s", "95th percentile, s", "longest, s")
        print_table("Audio fed between the end of the speech and its result", header, _delay_rows(model, utterances))
    if "cpu" in parts:
        print_table("CPU, µs per 10 ms", ("task", "file", "10 ms chunks", "ratio"), _cpu_rows(recognizer, model, few))
    if "endurance" in parts:
        header = ("hours", "results", "expected", "drift, s", "peak memory after a tenth, MB", "at the end, MB")
        print_table("One sentence over and over", header, [in_own_process(_endure, model, hours)])


def _pcm(utterance: Utterance) -> np.ndarray:
    return systems.as_pcm16(systems.samples_of(utterance))


def _chunks(samples: np.ndarray, size: int) -> list[np.ndarray]:
    return [samples[first : first + size] for first in range(0, len(samples), size)]


def _streamed(listener: Recognizer | KeywordSpotter, chunks: list[np.ndarray]) -> list[Result]:
    stream, results = listener.stream(RATE), []
    for chunk in chunks:
        results += stream.feed(chunk)
    return results + stream.finish()


def _error_rows(recognizer: Recognizer, utterances: list[Utterance], peer: bool) -> Iterator[list[Any]]:
    def errors(texts: Any) -> float:
        return 100 * count_errors((utterance.text or "" for utterance in utterances), texts).rate

    streamed = (_streamed(recognizer, _chunks(_pcm(utterance), 10 * _TEN_MS)) for utterance in utterances)
    live_texts = (" ".join(result.text for result in results) for results in streamed)
    yield ["cortivox", errors(result.text for result in recognizer.transcribe_many(utterances)), errors(live_texts)]
    if peer:
        decoder = systems.sphinx_decoder()
        whole = errors(systems.sphinx_text(decoder, utterance) for utterance in utterances)
        yield [systems.BASELINE, whole, errors(systems.sphinx_text(decoder, one, live=True) for one in utterances)]


def _is_the_same_for_any_chunks(recognizer: Recognizer, samples: np.ndarray) -> bool:
    first, *others = (_streamed(recognizer, _chunks(samples, size)) for size in _CHUNK_SIZES)
    return all(other == first for other in others)


def _delay_rows(model: str, utterances: list[Utterance]) -> Iterator[list[Any]]:
    """Time the last result of each utterance, and a hit on its longest word, against the aligned ends of the words."""
    recognizer, finals, noisy_finals, hits = Recognizer(model), [], [], []
    rng = np.random.default_rng(0)
    for utterance, alignment in zip(utterances, Aligner(model).align_many(utterances), strict=True):
        if not (words := [word for word in alignment.words if word.end is not None]):
            continue
        samples = _with_pause(_pcm(utterance))
        finals += [time - words[-1].end for time, _ in _arrivals(recognizer, samples)][-1:]
        noisy = _with_knocks_and_tune(samples, words[-1].end, rng)
        noisy_finals += [time - words[-1].end for time, _ in _arrivals(recognizer, noisy)][-1:]
        keyword = max(words[:-1] or words, key=lambda word: len(word.word))
        arrivals = _arrivals(KeywordSpotter(keyword.word, model), samples)
        hits += [time - keyword.end for time, hit in arrivals if hit.words[0].start < keyword.end < time][:1]
    for name, delays in (
        ("the last utterance", finals),
        ("the same, with knocks and a tune after it", noisy_finals),
        ("a keyword, while the talk goes on", hits),
    ):
        yield [name, len(delays), *np.percentile(delays, [50, 95, 100]).tolist()]


def _with_pause(samples: np.ndarray) -> np.ndarray:
    """Append two seconds of the recording's own quietest tenth of a second."""
    tenths = samples[: len(samples) // (10 * _TEN_MS) * 10 * _TEN_MS].reshape(-1, 10 * _TEN_MS)
    return np.concatenate([samples, np.tile(tenths[tenths.std(axis=1).argmin()], 20)])


def _with_knocks_and_tune(samples: np.ndarray, speech_end: float, rng: np.random.Generator) -> np.ndarray:
    """Add a knock and a random note on every beat from the end of the speech on, 6 dB below the recording."""
    first = round(speech_end * RATE)
    beats, since_beat = np.divmod(np.arange(len(samples) - first) / RATE, _BEAT_SECONDS)
    pitches = 220 * 2 ** (rng.integers(24, size=int(beats[-1]) + 1)[beats.astype(int)] / 12)
    tune = sum(np.sin(2 * np.pi * harmonic * pitches * since_beat) / harmonic for harmonic in (1, 2, 3))
    noise = tune * np.exp(-6 * since_beat) + rng.normal(size=len(beats)) * np.exp(-60 * since_beat)
    noise *= samples.std() / noise.std() / 2
    return np.clip(samples + np.pad(noise, (first, 0)), -32768, 32767).astype(np.int16)


def _arrivals(listener: Recognizer | KeywordSpotter, samples: np.ndarray) -> list[tuple[float, Result]]:
    stream, chunks = listener.stream(RATE), _chunks(samples, _TEN_MS)
    timed_results = [(number / 100, result) for number, chunk in enumerate(chunks, 1) for result in stream.feed(chunk)]
    return timed_results + [(len(samples) / RATE, result) for result in stream.finish()]


def _cpu_rows(recognizer: Recognizer, model: str, utterances: list[Utterance]) -> Iterator[list[Any]]:
    spotter = KeywordSpotter(["alexa", "computer", "smart mirror"], model)
    digits = recognizer.with_grammar(grammar=f"public <digits> = ({' | '.join('0123456789')})+;")
    yield ["transcription", *_cpu_cells(recognizer, recognizer.transcribe, utterances)]
    yield ["a loop of digits", *_cpu_cells(digits, digits.transcribe, utterances)]
    yield ["three keywords", *_cpu_cells(spotter, spotter.spot, utterances)]


def _cpu_cells(listener: Recognizer | KeywordSpotter, process: Any, utterances: list[Utterance]) -> list[float]:
    chunked = [_chunks(_pcm(utterance), _TEN_MS) for utterance in utterances]
    contenders = {
        "file": lambda: [process(utterance.path, jobs=1) for utterance in utterances],
        "chunks": lambda: [_streamed(listener, chunks) for chunks in chunked],
    }
    whole, live = (1e6 * timing.median / sum(map(len, chunked)) for timing in race(contenders, rounds=3).values())
    return [whole, live, live / whole]


def _endure(model: str, hours: float) -> list[Any]:
    """Feed one sentence at a fixed period. Drift is the change in its start, within the period, from first to last."""
    period = np.random.default_rng(0).normal(0, 3e-4, _PERIOD_SECONDS * RATE).astype(np.float32)
    sentence = read_samples(_SAMPLE, RATE)
    period[RATE : RATE + len(sentence)] = sentence
    stream, chunks = Recognizer(model).stream(RATE), _chunks(systems.as_pcm16(period), 10 * _TEN_MS)
    n_periods, n_results, starts, early_megabytes = round(hours * 3600 / _PERIOD_SECONDS), 0, [], 0.0
    for number in range(n_periods):
        for chunk in chunks:
            for result in stream.feed(chunk):
                n_results += 1
                starts[1:] = [result.words[0].start - number * _PERIOD_SECONDS]
        if number == n_periods // 10:
            early_megabytes = peak_megabytes()
    return [hours, n_results, n_periods, starts[-1] - starts[0], early_megabytes, peak_megabytes()]
