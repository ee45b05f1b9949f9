"""The corpus, its recordings and texts, and the output file, as training and adaptation take them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np

from cortivox.engine.batch.corpus import (
    TRANSCRIPT_SUFFIXES,
    Utterance,
    files_behind,
    find_utterances,
    listing_of,
    matched_to,
    read_corpus,
    read_table,
    with_transcript,
)
from cortivox.engine.inputs.sources import open_recording
from cortivox.errors import AudioError, InputError
from cortivox.files import PathLike
from cortivox.frontend.samples import NO_SAMPLES
from cortivox.frontend.segmenter import whole_utterances
from cortivox.models.words.pronouncer import Pronouncer
from cortivox.models.words.text import Reading
from cortivox.saving import claimed

Corpus = PathLike | Iterable[Utterance]

_SPHINX_FILES = ("mdef", "means", "variances", "mixture_weights", "sendump", "transition_matrices", "feat.params")


def listed_utterances(corpus: Corpus) -> list[Utterance]:
    """Return the utterances of a corpus."""
    if isinstance(corpus, str | os.PathLike):
        return read_corpus(corpus)
    utterances = list(corpus) if isinstance(corpus, Iterable) else []
    if not utterances or not all(isinstance(utterance, Utterance) for utterance in utterances):
        raise InputError("the corpus must be a folder, or one or more `Utterance`s")
    return utterances


def partly_transcribed(corpus: Corpus) -> list[Utterance]:
    """Return the utterances of a corpus, a folder or a recording, of which any may lack a transcript.

    A transcript that is there but cannot be read is an error, never taken for a missing one.
    """
    if not isinstance(corpus, str | os.PathLike):
        return listed_utterances(corpus)
    found = list(find_utterances(corpus))
    if (listing := listing_of(Path(corpus))) is None:
        return [with_transcript(utterance) if _has_text_beside(utterance) else utterance for utterance in found]
    if listing.suffix.lower() != ".scp":  # a manifest holds its texts
        return found
    table = listing.with_name("text")
    texts = matched_to(map(name_of, found), read_table(table)) if os.path.exists(table) else {}  # noqa: PTH110
    return [replace(utterance, text=texts.get(name_of(utterance))) for utterance in found]


def _has_text_beside(utterance: Utterance) -> bool:
    if utterance.error:
        return False
    return any(map(os.path.isfile, map(Path(utterance.usable_path).with_suffix, TRANSCRIPT_SUFFIXES)))


def name_of(utterance: Utterance) -> str:
    """Return what messages call an utterance."""
    return str(utterance.id or utterance.path)


def claimed_output(
    output: PathLike, overwrite: bool, utterances: Sequence[Utterance], *sources: object
) -> AbstractContextManager[Path]:
    """Claim the model to write. Any of `sources` may be the path of a further input: a corpus, dictionary or model."""
    return claimed(output, _input_files(utterances, sources), overwrite)


def _input_files(utterances: Sequence[Utterance], sources: Iterable[object]) -> Iterator[PathLike]:
    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    yield from files_behind(paths, utterances)
    yield from (utterance.path for utterance in utterances if utterance.path and utterance.error)
    for folder in (*paths, *(path / "hmm" for path in paths)):
        if os.path.exists(folder / "mdef"):  # noqa: PTH110
            yield from (folder / name for name in _SPHINX_FILES)


def spoken_part(utterance: Utterance, target_rate: int, sample_rate: float | None, max_seconds: float) -> np.ndarray:
    """Return an utterance's samples without the long silence at either end, which a decoder never sees."""
    recording, blocks = open_recording(utterance, target_rate, sample_rate), [NO_SAMPLES]
    for block in recording:
        blocks.append(block)
        if recording.duration > max_seconds:
            raise AudioError(f"it is longer than {max_seconds} s, though its header says otherwise")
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
    if not skipped:
        return ""
    name, reason = min(skipped.items())
    return f"; {len(skipped):,} skipped, such as {name}: {reason}"
