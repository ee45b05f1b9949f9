"""Parakeet beyond its errors and speed: word times, confidences, added names, and the search of its CTC network."""

import re
from itertools import groupby

import click
import numpy as np

from benchmarks.align import read_ctm, times_of
from benchmarks.confidence import area_under_curve, calibration_error, right_words
from benchmarks.measure import data_folder, print_table, timed
from cortivox import CTCModel, Recognizer, Result, Utterance, builtin_lm_path, read_samples
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.output.error_rate import count_errors, normalised_words
from cortivox.frontend.segmenter import whole_utterances
from cortivox.models.ngram.model import read_ngrams

_CTC_NETWORK = "nvidia/parakeet-ctc-0.6b"
_RARE = -13.3  # a unigram's log probability: under two in a million
_N_UNSPOKEN = 100


@click.command()
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Use only every N-th utterance.")
@click.option("--part", "parts", multiple=True, type=click.Choice(["times", "names", "ctc"]), help="Default: all.")
def command(every: int, parts: tuple[str, ...]) -> None:
    """Measure the transducer's word times, confidences and added names, and the CTC search against greedy reading."""
    for name, measure in {"times": _times, "names": _names, "ctc": _ctc}.items():
        if name in parts or not parts:
            measure(every)


def _corpus(name: str, every: int) -> list[Utterance]:
    return read_corpus(data_folder(name))[::every]


def _errors(utterances: list[Utterance], texts: list[str]) -> str:
    return f"{100 * count_errors([u.text or '' for u in utterances], texts, normalised_words).rate:.2f}"


def _times(every: int) -> None:
    labels = read_ctm(data_folder("arctic-slt") / "words.ctm")
    results = Recognizer("parakeet").transcribe_many(_corpus("arctic-slt", every), jobs=1)
    pairs = ((times_of(result), labels[result.id or ""]) for result in results)
    errors = np.abs(np.concatenate([found - true for found, true in pairs if len(found) == len(true)]))
    print_table("Word edges on arctic-slt", ["words", "mean error, ms"], [[len(errors), 1000 * errors.mean()]])


def _plain_words(text: str | None) -> set[str]:
    return {word.removesuffix("'s") for word in re.findall(r"[a-z']{3,}", (text or "").lower())}


def _names(every: int) -> None:
    """Add the rare words that it gets wrong, all at once, and a hundred that nobody says."""
    utterances, ngrams = _corpus("librispeech-dev-other", every), read_ngrams(builtin_lm_path())
    plain, known = list(Recognizer("parakeet").transcribe_many(utterances, jobs=1)), set(ngrams.words)
    _confidences(utterances, plain)
    missed = [
        (number, word)
        for number, (utterance, result) in enumerate(zip(utterances, plain, strict=True))
        for word in _plain_words(utterance.text) - _plain_words(result.text)
        if (word not in known or ngrams.log_prob([word]) < _RARE)
        and not set(normalised_words(word)) <= set(normalised_words(result.text))
    ]
    elsewhere = _plain_words(" ".join(u.text or "" for u in _corpus("librispeech-dev-clean", 1)))
    names = sorted({word for _, word in missed}) + sorted(elsewhere - known)[:_N_UNSPOKEN]
    boosted, rows = list(Recognizer("parakeet", words=names).transcribe_many(utterances, jobs=1)), []
    for label, results in ("without", plain), ("with the list", boosted):
        n_found = sum(word in _plain_words(results[number].text) for number, word in missed)
        without_names = [number for number in range(len(results)) if number not in dict(missed)]
        others = _errors([utterances[number] for number in without_names], [results[n].text for n in without_names])
        rows.append([label, f"{n_found} of {len(missed)}", _errors(utterances, [r.text for r in results]), others])
    print_table("Added names on dev-other", ["", "found", "word errors, %", "in the other utterances"], rows)


def _confidences(utterances: list[Utterance], results: list[Result]) -> None:
    pairs = zip(utterances, results, strict=True)
    right = np.array([mark for u, result in pairs for mark in right_words(u.text or "", result.text.split())])
    confidences = np.array([word.confidence for result in results for word in result.words])
    row = [area_under_curve(confidences, right), calibration_error(confidences, right)]
    print_table("Confidences on dev-other", ["area under ROC curve", "calibration error"], [row])


def _ctc(every: int) -> None:
    model, rows = CTCModel.from_pretrained(_CTC_NETWORK), []
    recognizer = Recognizer(model)
    recognizer.decode(model.network(np.zeros(model.sample_rate, np.float32)))

    def greedy(scores: np.ndarray) -> str:
        columns = (column for column, _ in groupby(scores.argmax(axis=1).tolist()) if column != model.blank)
        return "".join(model.vocabulary[column] for column in columns).replace("▁", " ").replace("<unk>", "")

    def scores_of(utterance: Utterance) -> list[np.ndarray]:
        samples = read_samples(utterance.usable_path, model.sample_rate)
        return [model.network(piece.samples) for piece in whole_utterances([samples], model.sample_rate)]

    for name in "librispeech-dev-other", "consultations", "meetings":
        utterances = _corpus(name, every)
        scored, network_seconds, _ = timed(lambda given=utterances: list(map(scores_of, given)))
        texts, seconds, _ = timed(lambda given=scored: [" ".join(recognizer.decode(s).text for s in u) for u in given])
        plain = [" ".join(map(greedy, parts)) for parts in scored]
        rows.append([name, _errors(utterances, plain), _errors(utterances, texts), 100 * seconds / network_seconds])
    print_table(_CTC_NETWORK, ["set", "greedy, % errors", "searched", "search, % of the network's time"], rows)
