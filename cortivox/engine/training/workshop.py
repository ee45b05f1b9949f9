"""The work folder of one training run, and the passes over its shards.

Shards depend on the corpus alone and their results are added in order, so the workers have no say in the model.
"""

import glob
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise
from operator import call
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cortivox.engine.corpus import Utterance
from cortivox.engine.neural.labels import Example
from cortivox.engine.parallel import ordered_map
from cortivox.engine.training.graphs import Graphs, Sounds, Transcript
from cortivox.engine.training.shards import Heard, Shard
from cortivox.engine.training.trees import Moments
from cortivox.kernels.training import Counts
from cortivox.models.acoustic import AcousticModel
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
        self.shards: list[Shard] = []
        self._starts = np.zeros(1, int)

    def stock(
        self,
        utterances: Sequence[Utterance],
        transcripts: Sequence[Transcript],
        sounds: Sounds,
        sample_rate: int | None,
    ) -> None:
        """Divide the utterances into shards."""
        ends = np.cumsum([len(transcript) + _UTTERANCE_WORDS for transcript in transcripts])
        size = np.clip(ends[-1] // _SHARDS + 1, _FEWEST_SHARD_WORDS, _MOST_SHARD_WORDS)
        self._starts = np.flatnonzero(np.diff((ends - 1) // size, prepend=-1, append=-1))
        for number, (first, stop) in enumerate(pairwise(self._starts)):
            self.shards.append(Shard(self.folder, number))
            self.shards[-1].create(utterances[first:stop], Graphs.of(transcripts[first:stop], sounds), sample_rate)

    def listen(self, model: AcousticModel, is_flat: bool) -> list[Heard]:
        """Make every utterance's features and align them."""
        parts = self._with_model(model, Shard.listen, LISTENING_PASSES, is_flat=is_flat)
        return [heard for _, part in parts for heard in part]

    def gather(self, left_out: np.ndarray) -> Moments:
        """Leave the utterances of a mask out of this stage, and return the moments of the others."""
        pairs = zip(self.shards, np.split(left_out, self._starts[1:-1]), strict=True)
        total = None
        for shard, _ in self._run([partial(shard.gather, np.flatnonzero(mask).tolist()) for shard, mask in pairs], 1):
            part = Moments(**shard.read("moments"))
            total = part if total is None else Moments.pooled(*map(np.concatenate, zip(total, part, strict=True)))
        assert total is not None
        return total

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

    def _run(self, tasks: list[Callable[[], Value]], passes: int) -> Iterator[tuple[Shard, Value]]:
        values = ordered_map(call, tasks, self._executor, self._jobs)
        for shard, value in zip(self.shards, values, strict=True):
            self.on_work(passes / len(tasks))
            yield shard, value
