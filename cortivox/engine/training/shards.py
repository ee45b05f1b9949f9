"""The work that is done on one shard of a corpus, by any thread or machine.

A task reads files in the work folder and writes others, atomically, so it can be repeated. It never calls the BLAS,
whose sums depend on its number of threads.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.neural.labels import log_energies
from cortivox.engine.scoring.speaker import adapter_for
from cortivox.engine.training.graphs import PHONE, SILENCE, Graphs
from cortivox.engine.training.inputs import spoken_part
from cortivox.engine.training.statistics import add_frames, no_counts
from cortivox.engine.training.trees import Moments, parent_senones
from cortivox.errors import AudioError, CortivoxError
from cortivox.frontend.features import utterance_features
from cortivox.kernels.training import N_STATES, NOWHERE
from cortivox.models.acoustic.model import AcousticModel, load_model
from cortivox.models.formats.archive import load_archive, save_archive

MAX_SECONDS = 300

_KIND = "training-shard"
_QUIET_SHARE = 0.3  # of the range of an utterance's levels; the flat start takes what is below for silence
_SHORTEST_PAUSE = 15  # frames
_FIT_STEP = 3  # frames between those that judge an utterance's fit


class Heard(NamedTuple):
    """What became of one utterance in a stage."""

    n_frames: int = 0
    fit: float = 0.0  # by how much its phones trail the best one at an average frame
    fault: str | None = None


@dataclass(frozen=True)
class Shard:
    """Some utterances, whose files lie in `folder`. A `model` argument names a file there."""

    folder: Path
    number: int

    def create(self, utterances: Sequence[Utterance], graphs: Graphs, sample_rate: int | None) -> None:
        """Write what the tasks need to know; `sample_rate` is that of headerless audio."""
        listing = {"utterances": list(map(asdict, utterances)), "sample_rate": sample_rate}
        save_archive(self._path("text"), _KIND, listing, graphs.to_arrays())

    def listen(self, model: str, is_flat: bool) -> list[Heard]:
        """Make the features that `model` would decode, and align them; evenly, if it knows nothing yet."""
        known, graphs = self._model(model), Graphs(**self.read("text"))
        parts, faults = [], []
        for number, read_samples in enumerate(self._readers(known)):
            try:
                samples = read_samples()
                _require_length(len(samples) // known.features.hop, graphs.plain_places(number))
                speaker = None if is_flat else adapter_for(known).fit(samples)
                parts.append(speaker.features(samples) if speaker else utterance_features(samples, known.features))
                faults.append("")
            except CortivoxError as error:
                parts.append(np.zeros((0, known.features.n_features), np.float32))
                faults.append(str(error))
        features, starts = np.concatenate(parts), np.cumsum([0, *map(len, parts)])
        self._write("features", {"features": features, "starts": starts})
        if is_flat:
            places = np.concatenate([_even_places(part, graphs, number) for number, part in enumerate(parts)])
        else:
            places = graphs.align(known, features, starts, np.diff(starts) > 0)
        self._write("places", {"places": places})
        aligned = np.split(places, starts[1:-1])
        return [
            Heard(fault=fault) if fault else Heard(len(part), 0.0 if is_flat else _fit(known, part, graphs, own))
            for fault, part, own in zip(faults, parts, aligned, strict=True)
        ]

    def gather(self, left_out: Sequence[int]) -> None:
        """Take some utterances out of the alignment, and write the "moments" of the triphones in the others."""
        stored, places = self.read("features"), self.read("places")["places"]
        for number in left_out:
            places[slice(*stored["starts"][number : number + 2])] = NOWHERE
        self._write("places", {"places": places})
        frames = stored["features"][places != NOWHERE].astype(np.float64)
        nodes, states = np.divmod(places[places != NOWHERE], N_STATES)
        keys = np.column_stack([self.read("text")["contexts"][nodes], states])
        moments = Moments.pooled(keys, np.column_stack([np.ones(len(frames)), frames, np.square(frames)]))
        self._write("moments", moments._asdict())

    def expect(self, model: str, realign: bool) -> None:
        """Write the "counts" of the frames under `model`, after aligning them anew if asked."""
        known, graphs, stored = self._model(model), Graphs(**self.read("text")), self.read("features")
        features, starts, places = stored["features"], stored["starts"], self.read("places")["places"]
        if realign:
            usable = np.array([(places[first:stop] != NOWHERE).any() for first, stop in pairwise(starts)])
            found = graphs.align(known, features, starts, usable)
            places = np.where(found == NOWHERE, places, found)
            self._write("places", {"places": places})
        senones, parents = _senones(known, graphs, places), parent_senones(known.phones)
        counts, books = no_counts(known.codebook), known.codebook.books
        log_likelihood = add_frames(counts, known.codebook, features, senones)
        apart = np.append(np.where(books[parents] != books, parents, NOWHERE), NOWHERE)
        add_frames(counts, known.codebook, features, apart[senones])  # parents with Gaussians of their own
        moves = _count_moves(graphs, places, len(known.phones.names))
        compact = {name: array.astype(np.float32) for name, array in counts._asdict().items()}
        self._write("counts", compact | {"moves": moves, "log_likelihood": np.array([log_likelihood])})

    def label(self, model: str) -> None:
        """Write the "examples" for a network: each frame's mel energies and senone, by utterance."""
        known, starts = self._model(model), self.read("features")["starts"]
        senones = _senones(known, Graphs(**self.read("text")), self.read("places")["places"])
        examples: dict[str, np.ndarray] = {}
        for number, (read_samples, own) in enumerate(
            zip(self._readers(known), np.split(senones, starts[1:-1]), strict=True)
        ):
            if len(own) and own[0] != NOWHERE:
                energies = log_energies(read_samples(), known.features.sample_rate)
                labels = own.take(np.arange(len(energies)), mode="clip").astype(np.int32)
                examples |= {f"{number:06}.energies": energies, f"{number:06}.senones": labels}
        self._write("examples", examples)

    def read(self, part: str) -> dict[str, np.ndarray]:
        """Return the arrays that a task wrote."""
        return load_archive(self._path(part), _KIND).arrays

    def _write(self, part: str, arrays: Mapping[str, np.ndarray]) -> None:
        save_archive(self._path(part), _KIND, {}, arrays)

    def _path(self, part: str) -> Path:
        return self.folder / f"{self.number}.{part}"

    def _readers(self, model: AcousticModel) -> list[Callable[[], np.ndarray]]:
        listing = load_archive(self._path("text"), _KIND).settings
        rates = model.features.sample_rate, listing["sample_rate"]
        return [partial(spoken_part, Utterance(**fields), *rates, MAX_SECONDS) for fields in listing["utterances"]]

    def _model(self, name: str) -> AcousticModel:
        return _loaded(self.folder / name)


@lru_cache(maxsize=1)
def _loaded(path: Path) -> AcousticModel:
    """A worker loads each model once; its name holds a hash of its content."""
    return load_model(path)


def _require_length(n_frames: int, plain_places: np.ndarray) -> None:
    if n_frames <= len(plain_places):
        raise AudioError(
            f"{n_frames / 100:.2f} s is too short for the {len(plain_places) // N_STATES} phones of its text"
        )


def _even_places(features: np.ndarray, graphs: Graphs, utterance: int) -> np.ndarray:
    """Give the quiet stretches to silence, and share the other frames equally among the states of the text."""
    if not len(features):
        return np.zeros(0, np.int32)
    low, high = np.quantile(features[:, 0], [0.02, 0.9])
    is_quiet = features[:, 0] < low + _QUIET_SHARE * (high - low)
    places = np.full(len(features), NOWHERE, np.int32)
    for first, stop in np.flatnonzero(np.diff(is_quiet, prepend=False, append=False)).reshape(-1, 2):
        if stop - first >= _SHORTEST_PAUSE or first == 0 or stop == len(features):
            opening_pause = graphs.node_starts[utterance] * N_STATES
            places[first:stop] = opening_pause + np.arange(stop - first) * N_STATES // (stop - first)
    spoken, states = np.flatnonzero(places == NOWHERE), graphs.plain_places(utterance)
    places[spoken] = states[np.arange(len(spoken)) * len(states) // max(len(spoken), 1)]
    return places


def _senones(model: AcousticModel, graphs: Graphs, places: np.ndarray) -> np.ndarray:
    return np.append(model.phones.senones[graphs.hmms(model.phones)], NOWHERE)[places]


def _count_moves(graphs: Graphs, places: np.ndarray, n_phones: int) -> np.ndarray:
    """Return how often each state of each phone stayed and moved on: (n_phones, N_STATES, 2)."""
    moved = np.diff(places, append=NOWHERE)[places != NOWHERE] != 0
    nodes, states = np.divmod(places[places != NOWHERE], N_STATES)
    cells = (graphs.contexts[nodes, PHONE] * N_STATES + states) * 2 + moved
    return np.bincount(cells, minlength=n_phones * N_STATES * 2).reshape(n_phones, N_STATES, 2)


def _fit(model: AcousticModel, features: np.ndarray, graphs: Graphs, places: np.ndarray) -> float:
    """Judge by the phones without context, which have too few Gaussians to learn a wrong transcript by heart."""
    if places[0] == NOWHERE:
        return -np.inf
    nodes, states = np.divmod(places[::_FIT_STEP], N_STATES)
    phones = graphs.contexts[nodes, PHONE]
    scores = model.codebook.score(features[::_FIT_STEP], model.phones.senones[: len(model.phones.names)].ravel())
    trailing = scores[np.arange(len(scores)), phones * N_STATES + states] - scores.max(axis=1)
    is_speech = (phones != SILENCE) | (scores.argmax(axis=1) // N_STATES != SILENCE)
    return float(trailing.sum() / max(is_speech.sum(), 1))
