"""The work that is done on one shard of a corpus, by any thread or machine.

A task reads files in the work folder and writes others, atomically, so it can be repeated. It never calls the BLAS,
whose sums depend on its number of threads. The files of a shard:

    text       its utterances and their graphs                        written once in each run
    features   every frame, and where each utterance starts           once in each stage
    alignment  each frame's node * N_STATES + state, or UNALIGNED       whenever it is aligned
    tree_stats, counts, examples   the result of one task                deleted when it is taken
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cortivox.engine.adaptation.counts import add_frames, no_counts
from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.neural.labels import log_energies
from cortivox.engine.scoring.speaker import adapter_for
from cortivox.engine.training.flat_start import equal_alignment
from cortivox.engine.training.graphs import N_STATES, PHONE, Graphs
from cortivox.engine.training.inputs import spoken_part
from cortivox.engine.training.misfits import fit_of
from cortivox.engine.training.tree_stats import TreeStats
from cortivox.engine.training.trees import parent_senones
from cortivox.errors import AudioError, CortivoxError
from cortivox.frontend.audio import Selection
from cortivox.frontend.features import utterance_features
from cortivox.kernels.gaussians.counts import UNALIGNED
from cortivox.kernels.networks.quantiser import BANDS
from cortivox.models.acoustic.model import AcousticModel, load_model
from cortivox.models.formats.archive import load_archive, save_archive

MAX_SECONDS = 300

_KIND = "training-shard"


class UtteranceFit(NamedTuple):
    """What became of one utterance in a stage."""

    n_frames: int = 0
    fit: float = 0.0  # by how much its phones trail the best one at an average frame
    fault: str | None = None


@dataclass(frozen=True)
class Shard:
    """Some utterances, whose files lie in `folder`. A `model_name` names a file there."""

    folder: Path
    number: int

    def create(self, utterances: Sequence[Utterance], graphs: Graphs, sample_rate: int | None) -> None:
        """Write what the tasks need to know; `sample_rate` is that of headerless audio."""
        listing = {"utterances": list(map(asdict, utterances)), "sample_rate": sample_rate}
        save_archive(self._path("text"), _KIND, listing, graphs.to_arrays())

    def align(self, model_name: str, is_flat: bool) -> list[UtteranceFit]:
        """Make the features that the model would decode, and align them; evenly, if it knows nothing yet."""
        model, graphs = _loaded(self.folder / model_name), self._graphs()
        parts, faults = [], {}
        for number, read_samples in enumerate(self._readers(model)):
            try:
                parts.append(_features(model, read_samples(), len(graphs.plain_states(number)), is_flat))
            except CortivoxError as error:
                parts.append(np.zeros((0, model.features.n_features), np.float32))
                faults[number] = str(error)
        features, starts = np.concatenate(parts), np.cumsum([0, *map(len, parts)])
        self._write("features", {"features": features, "starts": starts})
        if is_flat:
            alignment = np.concatenate([equal_alignment(part, graphs, number) for number, part in enumerate(parts)])
        else:
            alignment = graphs.align(model, features, starts, usable=np.diff(starts) > 0)
        self._write("alignment", {"alignment": alignment})

        fits = []
        for number, (part, own_alignment) in enumerate(zip(parts, np.split(alignment, starts[1:-1]), strict=True)):
            fit = 0.0 if is_flat or number in faults else fit_of(model, part, graphs, own_alignment)
            fits.append(UtteranceFit(len(part), fit, faults.get(number)))
        return fits

    def accumulate_tree_stats(self, left_out: Sequence[int]) -> None:
        """Take some utterances out of the alignment, and write the "tree_stats" of the triphones in the others."""
        features, starts, alignment = self._aligned_features()
        for number in left_out:
            alignment[starts[number] : starts[number + 1]] = UNALIGNED
        self._write("alignment", {"alignment": alignment})
        nodes, states = np.divmod(alignment[alignment != UNALIGNED], N_STATES)
        keys = np.column_stack([self._graphs().contexts[nodes], states])
        self._write("tree_stats", TreeStats.of_frames(keys, features[alignment != UNALIGNED])._asdict())

    def accumulate(self, model_name: str, realign: bool) -> None:
        """Write the "counts" of the frames under the model, after aligning them anew if asked."""
        model, graphs = _loaded(self.folder / model_name), self._graphs()
        features, starts, alignment = self._aligned_features()
        if realign:
            usable = np.array([(alignment[first:stop] != UNALIGNED).any() for first, stop in pairwise(starts)])
            found = graphs.align(model, features, starts, usable)
            alignment = np.where(found == UNALIGNED, alignment, found)
            self._write("alignment", {"alignment": alignment})
        senones, counts = _looked_up(graphs.senones(model.phones), alignment), no_counts(model.codebook)
        log_likelihood = add_frames(counts, model.codebook, features, senones)
        add_frames(counts, model.codebook, features, _looked_up(_parents_with_own_gaussians(model), senones))
        moves = _count_moves(graphs, alignment, len(model.phones.names))
        compact = {name: array.astype(np.float32) for name, array in counts._asdict().items()}
        self._write("counts", compact | {"moves": moves, "log_likelihood": np.array([log_likelihood])})

    def label(self, model_name: str) -> None:
        """Write the "examples" for a network: the mel energies and senones of the aligned utterances, end to end."""
        model, (_, starts, alignment) = _loaded(self.folder / model_name), self._aligned_features()
        senones = _looked_up(self._graphs().senones(model.phones), alignment)
        energies, labels = [np.zeros((0, BANDS), np.float16)], [np.zeros(0, np.int32)]
        for read_samples, own in zip(self._readers(model), np.split(senones, starts[1:-1]), strict=True):
            if len(own) and own[0] != UNALIGNED:
                energies.append(log_energies(read_samples(), model.features.sample_rate))
                labels.append(own.take(np.arange(len(energies[-1])), mode="clip").astype(np.int32))
        starts = np.cumsum([len(own) for own in labels])
        self._write(
            "examples", {"energies": np.concatenate(energies), "senones": np.concatenate(labels), "starts": starts}
        )

    def features(self) -> np.ndarray:
        """Return the frames that `align` made: (n_frames, n_features)."""
        return self._read("features")["features"]

    def take(self, result: str) -> dict[str, np.ndarray]:
        """Return what a task wrote, and delete it: counts are as large as the model, in every shard."""
        arrays = self._read(result)
        self._path(result).unlink(missing_ok=True)
        return arrays

    def _graphs(self) -> Graphs:
        return Graphs(**self._read("text"))

    def _aligned_features(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the features, the first frame of each utterance, and the alignment."""
        stored = self._read("features")
        return stored["features"], stored["starts"], self._read("alignment")["alignment"]

    def _readers(self, model: AcousticModel) -> list[Callable[[], np.ndarray]]:
        listing = load_archive(self._path("text"), _KIND).settings
        rates = model.features.sample_rate, listing["sample_rate"]
        listed = (
            Utterance(**fields | {"selection": Selection(**fields["selection"])}) for fields in listing["utterances"]
        )
        return [partial(spoken_part, utterance, *rates, MAX_SECONDS) for utterance in listed]

    def _read(self, part: str) -> dict[str, np.ndarray]:
        return load_archive(self._path(part), _KIND).arrays

    def _write(self, part: str, arrays: Mapping[str, np.ndarray]) -> None:
        save_archive(self._path(part), _KIND, {}, arrays)

    def _path(self, part: str) -> Path:
        return self.folder / f"{self.number}.{part}"


@lru_cache(maxsize=1)
def _loaded(path: Path) -> AcousticModel:
    """A worker loads each model once; its name holds a hash of its content."""
    return load_model(path)


def _features(model: AcousticModel, samples: np.ndarray, n_states: int, is_flat: bool) -> np.ndarray:
    """Return the features of an utterance that is long enough for the states of its text."""
    if len(samples) // model.features.hop <= n_states:
        seconds = len(samples) / model.features.sample_rate
        raise AudioError(f"{seconds:.2f} s is too short for the {n_states // N_STATES} phones of its text")
    return utterance_features(samples, model.features) if is_flat else adapter_for(model).fit(samples).features(samples)


def _looked_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `table[indices]`, in which UNALIGNED stays UNALIGNED."""
    return np.where(indices == UNALIGNED, UNALIGNED, table[indices])


def _parents_with_own_gaussians(model: AcousticModel) -> np.ndarray:
    """Return each senone's version without context if that must count its frames too, and otherwise UNALIGNED."""
    parents, books = parent_senones(model.phones), model.codebook.books
    return np.where(books[parents] != books, parents, UNALIGNED)


def _count_moves(graphs: Graphs, alignment: np.ndarray, n_phones: int) -> np.ndarray:
    """Return how often each state of each phone stayed and moved on: (n_phones, N_STATES, 2)."""
    moved = np.diff(alignment, append=UNALIGNED)[alignment != UNALIGNED] != 0
    nodes, states = np.divmod(alignment[alignment != UNALIGNED], N_STATES)
    cells = (graphs.contexts[nodes, PHONE] * N_STATES + states) * 2 + moved
    return np.bincount(cells, minlength=n_phones * N_STATES * 2).reshape(n_phones, N_STATES, 2)
