"""Word confidences beside PocketSphinx's: how well they rank right words above wrong ones, and how true they are."""

import re
from collections.abc import Iterator, Sequence

import click
import numpy as np
from scipy.stats import rankdata

from benchmarks import systems
from benchmarks.measure import data_folder, print_table
from cortivox import Recognizer
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.output.error_rate import comparable_words, compare

_BINS = 10
_ALTERNATIVES = 5

Scored = list[tuple[str, float]]


def right_words(reference: str, words: Sequence[str]) -> list[bool]:
    """Say for each recognised word whether the alignment with the fewest edits counts it as correct."""
    _, edits = compare(reference, " ".join(words))
    marks = iter([edit.reference == edit.hypothesis for edit in edits for _ in edit.hypothesis])
    return [all([next(marks) for _ in comparable_words(word)]) for word in words]


def area_under_curve(confidences: np.ndarray, right: np.ndarray) -> float:
    """Return the chance that a right word has a higher confidence than a wrong one."""
    return float((rankdata(confidences)[right].mean() - (right.sum() + 1) / 2) / (~right).sum())


def calibration_error(confidences: np.ndarray, right: np.ndarray) -> float:
    """Return the mean gap between confidence and accuracy, over ten bins of equal width."""
    bins = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(right))


@click.command()
@click.option("--corpus", default="librispeech-dev-clean", help="A set within CORTIVOX_DATA.")
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Use only every N-th utterance.")
@click.option("--peer-every", type=click.IntRange(1), default=10, metavar="N", help="The same for PocketSphinx.")
def command(corpus: str, every: int, peer_every: int) -> None:
    """Judge the confidences of each system, and the alternatives of the default one."""
    utterances = read_corpus(data_folder(corpus))
    rows = [_row(name, utterances[::every], _cortivox(name, utterances[::every])) for name in systems.OURS]
    rows.append(_row(systems.BASELINE, utterances[::peer_every], _pocketsphinx(utterances[::peer_every])))
    print_table(f"Word confidences on {corpus}", ["system", "words", "area under ROC curve", "calibration error"], rows)
    print_table("Word errors, %", ["best reading", f"best of {_ALTERNATIVES}"], [_oracle_rates(utterances[::every])])


def _row(name: str, utterances: list[Utterance], heard: Iterator[Scored]) -> tuple[object, ...]:
    confidences, marks = [], []
    for utterance, words in zip(utterances, heard, strict=True):
        confidences += [confidence for _, confidence in words]
        marks += right_words(utterance.text or "", [word for word, _ in words])
    arrays = np.array(confidences), np.array(marks)
    return name, len(marks), area_under_curve(*arrays), calibration_error(*arrays)


def _cortivox(name: str, utterances: list[Utterance]) -> Iterator[Scored]:
    for result in Recognizer(**systems.OURS[name]).transcribe_many(utterances):
        yield [(word.word, word.confidence) for word in result.words]


def _pocketsphinx(utterances: list[Utterance]) -> Iterator[Scored]:
    from pocketsphinx import Decoder

    decoder = Decoder(samprate=systems.RATE, loglevel="FATAL")
    for utterance in utterances:
        systems.sphinx_text(decoder, utterance)
        spoken = (segment for segment in decoder.seg() if segment.word[0] not in "<[")
        yield [(re.sub(r"\(\d+\)$", "", segment.word), min(segment.prob, 1.0)) for segment in spoken]


def _oracle_rates(utterances: list[Utterance]) -> tuple[float, float]:
    first = best = n_words = 0
    results = Recognizer().transcribe_many(utterances, alternatives=_ALTERNATIVES)
    for utterance, result in zip(utterances, results, strict=True):
        counts = [compare(utterance.text or "", reading.text)[0] for reading in result.alternatives]
        first, best = first + counts[0].errors, best + min(count.errors for count in counts)
        n_words += counts[0].words
    return 100 * first / n_words, 100 * best / n_words
