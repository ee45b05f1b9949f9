"""Cutting the recordings of a corpus that are too long to learn from at once into their sentences."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from cortivox.engine.alignment.clips import part_of, sentences_of
from cortivox.engine.alignment.text_aligner import TextAligner
from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.parallel import ordered_map
from cortivox.engine.batch.pipeline import Channels, Pipeline
from cortivox.engine.inputs.sources import open_recording
from cortivox.engine.results import AnyResult
from cortivox.engine.results.finishing import Draft
from cortivox.engine.training.inputs import name_of
from cortivox.errors import CortivoxError
from cortivox.models.formats.transcripts import is_plain, parse_transcript

_PROBE_RATE = 16000

_log = logging.getLogger(__name__)


class _Cutter(Pipeline[AnyResult]):
    def __init__(self, aligner: TextAligner) -> None:
        super().__init__(aligner, aligner.sources)
        self._aligner = aligner

    def sentences(
        self, long: Sequence[Utterance], sample_rate: int | None, jobs: int | None
    ) -> Iterator[list[Utterance]]:
        for whole, result in zip(long, self._run_many(long, None, jobs, sample_rate), strict=True):
            if sentences := sentences_of(result, whole):
                n_kept = sum(len(str(sentence.text).split()) for sentence in sentences)
                shares = len(sentences), n_kept, len(result.words)
                _log.info("Cut %s into %d sentences, with %d of its %d words.", name_of(whole), *shares)
                yield sentences
            else:
                cause = result.error or "no sentence was found with confidence"
                yield [replace(whole, error=f"it is too long, and could not be cut into sentences: {cause}")]

    def _process_channels(self, channels: Channels, **_: Any) -> Draft:
        return self._aligner.align(channels.utterance.text or "", channels)


def in_sentences(
    listed: Sequence[Utterance],
    max_seconds: float,
    new_aligner: Callable[[], TextAligner],
    sample_rate: int | None,
    jobs: int | None,
) -> list[Utterance]:
    """Return a corpus in which a TextGrid's intervals, and the sentences of a long recording, are utterances."""
    utterances = [part for utterance in listed for part in _intervals(utterance)]
    are_long = list(ordered_map(partial(_is_longer, max_seconds, sample_rate), utterances, jobs=jobs))
    if not (long := [utterance for utterance, is_long in zip(utterances, are_long, strict=True) if is_long]):
        return utterances
    _log.info("Aligning %d long recordings with their text, to cut them into sentences.", len(long))
    cut = iter(list(_Cutter(new_aligner()).sentences(long, sample_rate, jobs)))
    return [
        part
        for whole, is_long in zip(utterances, are_long, strict=True)
        for part in (next(cut) if is_long else [whole])
    ]


def _intervals(utterance: Utterance) -> list[Utterance]:
    """Return the intervals of a TextGrid, and of other text what is spoken."""
    if utterance.error or not utterance.text:
        return [utterance]
    try:
        lines, _ = parse_transcript(utterance.text, "its text")
    except CortivoxError as error:
        return [replace(utterance, error=str(error))]
    if lines and lines[0].is_timed:
        return [part_of(utterance, line.text, line.start, line.end) for line in lines]
    if is_plain(utterance.text, "its text") and not any(line.speaker for line in lines):
        return [utterance]  # with its notes, since "[noise]" may be a word of the dictionary
    return [replace(utterance, text="\n".join(line.text for line in lines))]


def _is_longer(max_seconds: float, sample_rate: int | None, utterance: Utterance) -> bool:
    with suppress(CortivoxError):  # it is reported where the recording is used
        recording = open_recording(utterance, _PROBE_RATE, sample_rate)
        for _ in recording if utterance.text else ():
            if (seconds := recording.expected_duration or 0) or recording.duration > max_seconds:
                return max(seconds, recording.duration) > max_seconds
    return False
