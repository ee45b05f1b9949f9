"""The work folder of one training run, and the passes over its shards.

Shards depend on the corpus alone and their results are added in order, so the workers have no say in the model.
"""

import glob
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial, reduce
from itertools import pairwise
from operator import call
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cortivox.engine.batch.parallel import ordered_map
from cortivox.engine.neural.labels import Example
from cortivox.engine.training.checkpoints import RECORD_SUFFIX
from cortivox.engine.training.graphs import Graphs, PhoneIds
from cortivox.engine.training.shards import Shard, UtteranceFit
from cortivox.engine.training.training_set import TrainingSet
from cortivox.engine.training.tree_stats import TreeStats
from cortivox.kernels.gaussians.counts import Counts
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.cache import file_digest

Value = TypeVar("Value")

FEATURE_PASSES = 8  # how many ordinary passes take as long as making the features
_KEY_LENGTH = 12
_SHARDS = 16  # unless that makes them too small or too large
_FEWEST_SHARD_WORDS, _MOST_SHARD_WORDS = 600, 2500
_UTTERANCE_WORDS = 2  # what an utterance costs besides its words


class Accumulators(NamedTuple):
    """The outcome of one pass."""

    counts: Counts
    moves: np.ndarray  # (n_phones, N_STATES, 2) stays and moves


class WorkFolder:
    """A folder beside `output`, named after a `key` of all that the model depends on."""

    def __init__(
        self, output: Path, key: str, executor: Executor | None, jobs: int | None, on_work: Callable[[float], None]
    ) -> None:
        self.path = output.absolute().with_name(f"{output.name}.{key[:_KEY_LENGTH]}.work")
        self._pattern = f"{glob.escape(output.name)}.{'[0-9a-f]' * _KEY_LENGTH}.work"
        self._executor, self._jobs, self.on_work = executor, jobs, on_work
        self.shards: list[Shard] = []  # those chosen for this stage
        self._all_shards: list[Shard] = []
        self._n_utterances, self._shard_words = 0, 1.0

    def create_shards(self, training_set: TrainingSet, phone_ids: PhoneIds, sample_rate: int | None) -> None:
        """Spread the utterances over shards, so that each shard is a sample of the whole corpus."""
        self._n_utterances = len(training_set.utterances)
        n_words = sum(len(transcript) + _UTTERANCE_WORDS for transcript in training_set.transcripts)
        size = np.clip(n_words // _SHARDS, _FEWEST_SHARD_WORDS, _MOST_SHARD_WORDS)
        n_shards = int(np.clip(n_words // size, 1, self._n_utterances))
        self._all_shards = [Shard(self.path, number) for number in range(n_shards)]
        self._shard_words = n_words / n_shards
        for shard in self._all_shards:
            own = self._share_of(shard)
            shard.create(training_set.utterances[own], Graphs.of(training_set.transcripts[own], phone_ids), sample_rate)

    def use_shards(self, n_words: float) -> None:
        """Work from now on with as many shards as hold about `n_words`."""
        self.shards = self._all_shards[: math.ceil(min(n_words / self._shard_words, len(self._all_shards)))]

    def align(self, model: AcousticModel, is_flat: bool) -> list[UtteranceFit]:
        """Make the features of the chosen shards and align them. Return what became of every utterance."""
        fits = [UtteranceFit()] * self._n_utterances
        for shard, part in self._with_model(model, Shard.align, FEATURE_PASSES, is_flat=is_flat):
            fits[self._share_of(shard)] = part
        return fits

    def accumulate_tree_stats(self, left_out: np.ndarray) -> TreeStats:
        """Leave the utterances of a mask out of this stage, and return the tree statistics of the others."""
        tasks = [
            partial(shard.accumulate_tree_stats, np.flatnonzero(left_out[self._share_of(shard)]).tolist())
            for shard in self.shards
        ]
        return reduce(TreeStats.joined, (TreeStats(**shard.take("tree_stats")) for shard, _ in self._run(tasks, 1)))

    def accumulate(self, model: AcousticModel, realign: bool) -> tuple[float, Accumulators]:
        """Return the log-likelihood of an average frame, and the counts."""
        totals: dict[str, Any] = {}
        for shard, _ in self._with_model(model, Shard.accumulate, 1, realign=realign):
            for name, array in shard.take("counts").items():
                totals[name] = np.add(totals.get(name, 0), array, dtype=np.float64)
        log_likelihood, moves = totals.pop("log_likelihood")[0], totals.pop("moves")
        return log_likelihood / moves.sum(), Accumulators(Counts(**totals), moves)

    def examples(self, model: AcousticModel) -> list[Example]:
        """Return the last alignment, which `model` was trained on, as a network's examples."""
        examples = []
        for shard, _ in self._with_model(model, Shard.label, 1):
            stored = shard.take("examples")
            for first, stop in pairwise(stored["starts"]):
                examples.append(Example(stored["energies"][first:stop], stored["senones"][first:stop]))
        return examples

    def remove(self) -> None:
        """Delete the folder."""
        _remove(self.path)

    def remove_superseded(self) -> None:
        """Delete the folders that runs with other keys left beside the same output."""
        for folder in self.path.parent.glob(self._pattern):
            if folder != self.path:
                _remove(folder)

    def _share_of(self, shard: Shard) -> slice:
        """Return the numbers of a shard's utterances."""
        return slice(shard.number, None, len(self._all_shards))

    def _with_model(
        self, model: AcousticModel, task: Callable[..., Value], passes: int, **options: bool
    ) -> Iterator[tuple[Shard, Value]]:
        """Run a task on each chosen shard. Workers get the model as a file, named by its content."""
        draft = self.path / "next.model"
        model.save(draft)
        path = draft.replace(self.path / f"{file_digest(draft)}.model")
        yield from self._run([partial(task, shard, path.name, **options) for shard in self.shards], passes)
        path.unlink()

    def _run(self, tasks: Sequence[Callable[[], Value]], passes: int) -> Iterator[tuple[Shard, Value]]:
        values = ordered_map(call, tasks, self._executor, self._jobs)
        for shard, value in zip(self.shards, values, strict=True):
            self.on_work(passes / len(tasks))
            yield shard, value


def _remove(folder: Path) -> None:
    """Delete the records first, so that a kill midway leaves no stage that seems done but lacks its files."""
    with suppress(OSError):
        for record in list(folder.glob(f"*{RECORD_SUFFIX}")):
            record.unlink()
    shutil.rmtree(folder, ignore_errors=True)
