"""The CBHMM against its flattened HMM and against the beam search, and what each of its modes is worth."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import click
import numpy as np
from scipy import sparse

from benchmarks.confidence import area_under_curve, right_words
from benchmarks.measure import data_folder, machine, print_table, race, timed
from cortivox import CBHMM, Layer, Recognizer, forward, forward_backward
from cortivox.engine.alignment.forced import ForcedAligner, all_rows
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.cortical.full_layers import full_layers
from cortivox.engine.output.error_rate import count_errors
from cortivox.engine.recognition.decoder import DecoderConfig
from cortivox.frontend.audio import read_samples
from cortivox.models.cortical.inference.synchronous import Coupling, SynchronousRecursion
from cortivox.models.cortical.matrices import pooled

OPEN_SETS = ("librispeech-dev-clean", "librispeech-dev-other", "consultations", "meetings")
PARTS = ("open", "flat", "search", "modes", "frames")
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
COUPLINGS = {
    "fused": Coupling("fused"),
    "fused, feedback 0.25": Coupling("fused", feedback=0.25),
    "fused, feedback 0": Coupling("fused", feedback=0),
    "bottom_up": Coupling("bottom_up"),
    "bottom_up, up": Coupling("bottom_up", up=True),
    "literal": Coupling("literal"),
    "literal, up": Coupling("literal", up=True),
}
LAG_SECONDS = (0.04, 0.1, 0.2)
FRAMES_EVERY = 5  # exact smoothing with a lag is slow, and frames are plentiful


class Task(NamedTuple):
    """A test set with what may be said in it."""

    name: str
    backend: SenoneBackend
    language: dict[str, Any]
    recordings: list[np.ndarray]
    texts: list[str]

    def recognizer(self, **options: Any) -> Recognizer:
        return Recognizer(self.backend.model, **self.language, **options)

    def gated_model(self) -> CBHMM:
        vocabulary = self.backend.decoder(DecoderConfig(**self.language)).vocabulary
        return CBHMM(full_layers(vocabulary, self.backend.speech.search, "gated").normalised())

    def rows(self, samples: np.ndarray) -> np.ndarray:
        return all_rows(
            self.backend.sources(self.backend.speech).audio.new_scorer(), samples, self.backend.lang.phones.n_senones
        )

    def errors_and_speed(self, recognizer: Recognizer) -> tuple[float, float]:
        rate = self.backend.model.features.sample_rate
        recognizer.transcribe(self.recordings[0], rate)
        texts, seconds, _ = timed(lambda: [recognizer.transcribe(each, rate, jobs=1).text for each in self.recordings])
        return 100 * count_errors(self.texts, texts).rate, sum(map(len, self.recordings)) / rate / seconds


@click.command("cortical")
@click.option("--model", default="en-us", show_default=True)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, help="Default: all.")
@click.option("--every", type=click.IntRange(1), default=1, help="Take every Nth recording.")
def command(model: str, parts: tuple[str, ...], every: int) -> None:
    """Measure the cortical decoder on open speech, and on an4/test and fsdd/test."""
    parts, backend = parts or PARTS, SenoneBackend(model)
    tasks = [
        _task("fsdd", backend, {"phrases": DIGITS}, every),
        _task("an4", backend, {"lm": data_folder("an4") / "an4.lm"}, every),
    ]
    names = [task.name for task in tasks]
    click.echo(f"{machine()}; model {model}")
    if "open" in parts:
        header = ["set", "search", "word errors %", "µs per 10 ms", "area under ROC curve"]
        print_table("Open speech", header, (row for name in OPEN_SETS for row in _open_speech(model, name, every)))
    if "flat" in parts:
        header = ["model", "leaves", "call", "gated µs/frame", "flattened µs/frame", "ratio", "largest difference"]
        cases = [("random, 100 words", *random_case(100)), ("random, 333 words", *random_case(333))]
        cases += [(task.name, task.gated_model(), _tempered(task, task.recordings[0])) for task in tasks]
        cases.append(("an4, scores × 20 (in logs)", cases[-1][1], 20 * cases[-1][2]))
        print_table("Gated against flattened", header, (row for case in cases for row in _against_flattened(*case)))
    if "search" in parts:
        searches = ((task, search) for task in tasks for search in ("viterbi", "cortical"))
        rows = (
            (task.name, search, *task.errors_and_speed(task.recognizer(search=search))) for task, search in searches
        )
        print_table("Cortical against beam search", ["set", "search", "word errors %", "times real time"], rows)
    if "modes" in parts:
        print_table("Word errors of each mode, %", ["mode", *names], _side_by_side([_mode_errors(t) for t in tasks]))
    if "frames" in parts:
        title = "Steps whose likeliest phone is the forced alignment's, %"
        print_table(title, ["belief", *names], _side_by_side([_frame_accuracies(task) for task in tasks]))


def _open_speech(model: str, name: str, every: int) -> Iterator[tuple[Any, ...]]:
    utterances = read_corpus(data_folder(name))[::every]
    texts = [utterance.text or "" for utterance in utterances]
    for search in ("viterbi", "cortical"):
        transcribe = partial(Recognizer(model, search=search).transcribe_many, jobs=1)
        list(transcribe([replace(utterances[0], end=5.0)]))
        results, seconds, _ = timed(partial(list, transcribe(utterances)))
        errors = count_errors(texts, [result.text for result in results]).rate
        heard = zip(texts, results, strict=True)
        right = [mark for text, result in heard for mark in right_words(text, [word.word for word in result.words])]
        confidences = np.array([word.confidence for result in results for word in result.words])
        cost = 1e4 * seconds / sum(result.duration for result in results)
        yield name, search, 100 * errors, cost, f"{area_under_curve(confidences, np.array(right)):.3f}"


def _task(name: str, backend: SenoneBackend, language: dict[str, Any], every: int) -> Task:
    utterances = read_corpus(data_folder(name) / "test")[::every]
    recordings = [read_samples(utterance.path, backend.model.features.sample_rate) for utterance in utterances]
    return Task(name, backend, language, recordings, [utterance.text or "" for utterance in utterances])


def _side_by_side(columns: list[dict[str, float]]) -> list[list[Any]]:
    return [[name, *(column[name] for column in columns)] for name in columns[0]]


def _tempered(task: Task, samples: np.ndarray) -> np.ndarray:
    return task.rows(samples).astype(np.float64) / task.backend.speech.search.language_weight


def random_case(n_words: int) -> tuple[CBHMM, np.ndarray]:
    """A full bigram over words of five phones of three states. Flattening it adds no arcs, which favours that side."""
    rng = np.random.default_rng(n_words)
    bigram = rng.dirichlet(np.ones(n_words + 1), n_words)
    layers = [Layer(np.full(n_words, 1 / n_words), bigram[:, :-1], bigram[:, -1])]
    for length, stay in ((5, 0.0), (3, 0.6)):
        n_parents, first = len(layers[-1]), np.eye(length)[0]
        steps = sparse.kron(sparse.eye_array(n_parents), stay * np.eye(length) + (1 - stay) * np.eye(length, k=1))
        ends, parents = np.tile((1 - stay) * first[::-1], n_parents), np.repeat(np.arange(n_parents), length)
        layers.append(Layer(np.tile(first, n_parents), steps, ends, parents))
    return CBHMM(layers), rng.normal(size=(300, len(layers[-1])))


def _against_flattened(name: str, model: CBHMM, frames: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """The flattened HMM gives one layer from emissions laid out for it; the gated model gives all three."""
    flat = model.flatten()
    arguments = flat.initial, flat.transitions, np.ascontiguousarray(frames[:, flat.columns])
    calls = {
        "filter": (lambda: model.filter(frames).filtered[-1], lambda: forward(*arguments, end=flat.end).filtered),
        "smooth": (
            lambda: model.smooth(frames).posteriors[-1],
            lambda: forward_backward(*arguments, end=flat.end).posteriors,
        ),
    }
    for call, (gated, flattened) in calls.items():
        difference = np.abs(gated() - flattened()).max()
        if difference > 1e-12:
            raise click.ClickException(f"{name}: {call} differs from the flattened HMM by {difference:.1e}")
        ours, theirs = (1e6 * each.median / len(frames) for each in race({"a": gated, "b": flattened}, 3).values())
        yield name, len(flat.initial), call, ours, theirs, theirs / ours, f"{difference:.0e}"


def _mode_errors(task: Task) -> dict[str, float]:
    errors = {"gated": task.errors_and_speed(task.recognizer(search="cortical"))[0]}
    for name, coupling in COUPLINGS.items():
        recognizer = task.recognizer(search="cortical", cortical_mode=coupling.mode)
        graph = recognizer._decoder.searches.take().graph  # the recogniser offers only each mode's default options
        graph.cascade = SynchronousRecursion(graph.cascade.layers, coupling)
        errors[name] = task.errors_and_speed(recognizer)[0]
    return errors


def _frame_accuracies(task: Task) -> dict[str, float]:
    backend, gated = task.backend, task.gated_model()
    phones, fused = backend.lang.phones, {weight: gated.project(feedback=weight) for weight in (0, 0.25, 1)}
    aligner = ForcedAligner(phones, backend.lang.pronouncer.pronunciations, backend.speech.search)
    senone_phones = np.zeros(phones.n_senones, int)
    senone_phones[gated.layers[-1].columns] = gated.layers[-1].labels // phones.n_states
    hits = defaultdict(list)
    for samples, text in zip(task.recordings[::FRAMES_EVERY], task.texts[::FRAMES_EVERY], strict=True):
        if alignment := aligner.align_states(text.lower().split(), task.rows(samples)):
            for name, heard in _likeliest_phones(gated, fused, _tempered(task, samples), backend):
                hits[name].extend(heard == senone_phones[alignment.senones])
    return {name: 100 * float(np.mean(found)) for name, found in hits.items()}


def _likeliest_phones(
    gated: CBHMM, fused: dict[float, CBHMM], frames: np.ndarray, backend: SenoneBackend
) -> Iterator[tuple[str, np.ndarray]]:
    def likeliest(model: CBHMM, layers: tuple[np.ndarray, ...], depth: int) -> np.ndarray:
        labels = model.layers[depth].labels // (backend.lang.phones.n_states if depth == 2 else 1)
        return pooled(layers[depth], labels, len(backend.lang.phones.names)).argmax(axis=1)

    states = fused[1].layers[-1]
    yield "scores alone", states.labels[frames[:, states.columns].argmax(axis=1)] // backend.lang.phones.n_states
    for weight, model in fused.items():
        yield f"fused, state layer, feedback {weight}", likeliest(model, model.filter(frames).filtered, 2)
    yield "fused, slot layer", likeliest(fused[1], fused[1].filter(frames).filtered, 1)
    for name, mirrored in (("smoothed", False), ("mirrored", True)):
        yield (
            f"fused, slot layer, {name}",
            likeliest(fused[1], fused[1].smooth(frames, mirrored=mirrored).posteriors, 1),
        )
    yield "gated", likeliest(gated, gated.filter(frames).filtered, 1)
    for seconds in LAG_SECONDS:
        lagged = gated.smooth(frames, lag=round(seconds / backend.sources(backend.speech).audio.step_seconds))
        yield f"gated, lag {seconds} s", likeliest(gated, lagged.posteriors, 1)
    yield "gated, smoothed", likeliest(gated, gated.smooth(frames).posteriors, 1)
