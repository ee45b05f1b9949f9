"""The work folder of one training run, and the passes over its shards.

Shards depend on the corpus alone and their results are added in order, so the workers have no say in the model.
"""

import glob
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial, reduce
from operator import call
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.parallel import ordered_map
from cortivox.engine.neural.labels import Example
from cortivox.engine.training.graphs import Graphs, Sounds, Transcript
from cortivox.engine.training.shards import Heard, Shard
from cortivox.engine.training.trees import Moments
from cortivox.kernels.training import Counts
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.cache import file_digest

Value = TypeVar("Value")

LISTENING_PASSES = 8  # how many ordinary passes take as long as making the features
_KEY_LENGTH = 12
_SHARDS = 16  # unless that makes them too small or too large
_FEWEST_SHARD_WORDS, _MOST_SHARD_WORDS = 600, 2500
_UTTERANCE_WORDS = 2  # what an utterance costs besides its words


class Expectation(NamedTuple):
    """The outcome of one pass."""

    counts: Counts
    moves: np.ndarray  # (n_phones, N_STATES, 2) stays and moves


class Workshop:
    """A folder beside `output`, named after a `key` of all that the model depends on. Another key's is removed."""

    def __init__(
        self, output: Path, key: str, executor: Executor | None, jobs: int | None, on_work: Callable[[float], None]
    ) -> None:
        self.folder = output.absolute().with_name(f"{output.name}.{key[:_KEY_LENGTH]}.work")
        for stale in self.folder.parent.glob(f"{glob.escape(output.name)}.{'[0-9a-f]' * _KEY_LENGTH}.work"):
            if stale != self.folder:
                shutil.rmtree(stale, ignore_errors=True)
        self._executor, self._jobs, self.on_work = executor, jobs, on_work
        self.shards: list[Shard] = []  # those chosen for this stage
        self._all_shards: list[Shard] = []
        self._n_utterances, self._shard_words = 0, 1.0

    def stock(
        self,
        utterances: Sequence[Utterance],
        transcripts: Sequence[Transcript],
        sounds: Sounds,
        sample_rate: int | None,
    ) -> None:
        """Deal the utterances out to shards, so that each shard is a sample of the whole corpus."""
        n_words = sum(len(transcript) + _UTTERANCE_WORDS for transcript in transcripts)
        size = np.clip(n_words // _SHARDS, _FEWEST_SHARD_WORDS, _MOST_SHARD_WORDS)
        self._n_utterances, n_shards = len(utterances), int(np.clip(n_words // size, 1, len(utterances)))
        self._all_shards = [Shard(self.folder, number) for number in range(n_shards)]
        self._shard_words = n_words / n_shards
        for shard in self._all_shards:
            graphs = Graphs.of(transcripts[shard.number :: n_shards], sounds)
            shard.create(utterances[shard.number :: n_shards], graphs, sample_rate)

    def choose(self, n_words: float) -> None:
        """Work from now on with as many shards as hold about `n_words`."""
        self.shards = self._all_shards[: math.ceil(min(n_words / self._shard_words, len(self._all_shards)))]

    def listen(self, model: AcousticModel, is_flat: bool) -> list[Heard]:
        """Make the features of the chosen shards and align them. Return what became of every utterance."""
        heard = [Heard()] * self._n_utterances
        for shard, part in self._with_model(model, Shard.listen, LISTENING_PASSES, is_flat=is_flat):
            heard[shard.number :: len(self._all_shards)] = part
        return heard

    def gather(self, left_out: np.ndarray) -> Moments:
        """Leave the utterances of a mask out of this stage, and return the moments of the others."""
        masks = (left_out[shard.number :: len(self._all_shards)] for shard in self.shards)
        tasks = [
            partial(shard.gather, np.flatnonzero(mask).tolist()) for shard, mask in zip(self.shards, masks, strict=True)
        ]
        parts = (Moments(**shard.read("moments")) for shard, _ in self._run(tasks, 1))
        return reduce(lambda *pair: Moments.pooled(*map(np.concatenate, zip(*pair, strict=True))), parts)

    def expect(self, model: AcousticModel, realign: bool) -> tuple[float, Expectation]:
        """Return the log-likelihood of an average frame, and the counts."""
        totals: dict[str, Any] = {}
        for shard, _ in self._with_model(model, Shard.expect, 1, realign=realign):
            for name, array in shard.read("counts").items():
                totals[name] = np.add(totals.get(name, 0), array, dtype=np.float64)
        log_likelihood, moves = totals.pop("log_likelihood")[0], totals.pop("moves")
        return log_likelihood / moves.sum(), Expectation(Counts(**totals), moves)

    def examples(self, model: AcousticModel) -> list[Example]:
        """Return the last alignment, which `model` was trained on, as a network's examples."""
        arrays = [
            array
            for shard, _ in self._with_model(model, Shard.label, 1)
            for _, array in sorted(shard.read("examples").items())
        ]
        return [Example(energies, senones) for energies, senones in zip(arrays[::2], arrays[1::2], strict=True)]

    def remove(self) -> None:
        """Delete the folder."""
        shutil.rmtree(self.folder, ignore_errors=True)

    def _with_model(
        self, model: AcousticModel, task: Callable[..., Value], passes: int, **options: bool
    ) -> Iterator[tuple[Shard, Value]]:
        draft = self.folder / "next.model"
        model.save(draft)
        path = draft.replace(self.folder / f"{file_digest(draft)}.model")
        yield from self._run([partial(task, shard, path.name, **options) for shard in self.shards], passes)
        path.unlink()

    def _run(self, tasks: Sequence[Callable[[], Value]], passes: int) -> Iterator[tuple[Shard, Value]]:
        values = ordered_map(call, tasks, self._executor, self._jobs)
        for shard, value in zip(self.shards, values, strict=True):
            self.on_work(passes / len(tasks))
            yield shard, value
