"""The corpus, its recordings and texts, and the output file, as training and adaptation take them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from cortivox.engine.batch.corpus import Utterance, files_behind, read_corpus
from cortivox.engine.batch.pipeline import open_recording
from cortivox.errors import AudioError, InputError
from cortivox.files import PathLike, overwritten_input
from cortivox.frontend.samples import NO_SAMPLES
from cortivox.frontend.segmenter import whole_utterances
from cortivox.models.words.pronouncer import Pronouncer
from cortivox.models.words.text import Reading

Corpus = PathLike | Iterable[Utterance]


def listed_utterances(corpus: Corpus) -> list[Utterance]:
    """Return the utterances of a corpus."""
    if isinstance(corpus, str | os.PathLike):
        return read_corpus(corpus)
    utterances = list(corpus)
    if not utterances or not all(isinstance(utterance, Utterance) for utterance in utterances):
        raise InputError("the corpus must be a folder, or one or more `Utterance`s")
    return utterances


def checked_output(
    output: PathLike, overwrite: bool, corpus: Corpus, utterances: Sequence[Utterance], *others: object
) -> Path:
    """Return the path of the model to write, unless it is taken. Any of `others` may be the path of an input."""
    path = Path(output)
    if os.path.isdir(path):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
        raise InputError(f"{path}: is a folder; a model is one file")
    if not os.path.exists(path):  # noqa: PTH110
        return path
    paths = [source for source in (corpus, *others) if isinstance(source, str | os.PathLike)]
    if overwritten_input([path], files_behind(paths, utterances)):
        raise InputError(f"{path}: is also an input; choose another output")
    if not overwrite:
        raise InputError(f"{path}: exists; give --overwrite to replace it")
    return path


def spoken_part(utterance: Utterance, target_rate: int, sample_rate: float | None, max_seconds: float) -> np.ndarray:
    """Return an utterance's samples without the long silence at either end, which a decoder never sees."""
    recording, blocks = open_recording(utterance, target_rate, sample_rate), [NO_SAMPLES]
    for block in recording:
        blocks.append(block)
        if recording.duration > max_seconds:
            raise AudioError(f"it is longer than {max_seconds} s; cut it up, or list its parts in a `segments` file")
    samples = np.concatenate(blocks)
    pieces = list(whole_utterances([samples], target_rate))
    if not pieces:
        raise AudioError(f"{recording.name}: holds no {'speech' if len(samples) else 'audio'}")
    return samples[pieces[0].start_sample : pieces[-1].start_sample + len(pieces[-1].samples)]


def readings_of_text(pronouncer: Pronouncer, text: str) -> list[tuple[Reading, ...]]:
    """Return the readings of each token of a transcript, or raise `InputError` if it cannot be pronounced."""
    tokens = pronouncer.tokens(text)
    if not tokens:
        raise InputError("its transcript is empty")
    for token in tokens:
        if not token.readings:
            raise InputError(f"no phones are known for {token.written!r}")
    return [token.readings for token in tokens]


def why_skipped(skipped: Mapping[str, str]) -> str:
    """Return the end of a message that says how many utterances were skipped, and the reason for one."""
    return "; {:,} skipped, such as {}: {}".format(len(skipped), *min(skipped.items())) if skipped else ""
