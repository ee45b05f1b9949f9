"""The conditions under which `transcribe` measures: what is done to the audio, and how the recogniser is run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import soundfile

from benchmarks.measure import AVX2
from benchmarks.systems import RATE, as_pcm16, samples_of
from cortivox.engine.batch.corpus import Utterance


def unchanged(utterances: list[Utterance], _folder: Path) -> list[Utterance]:
    """Return the utterances as they are."""
    return utterances


def narrowband(utterances: list[Utterance], folder: Path) -> list[Utterance]:
    """Save each utterance at 8 kHz."""
    return _saved(([utterance] for utterance in utterances), folder, 8000)


def joined(utterances: list[Utterance], folder: Path) -> list[Utterance]:
    """Save all the utterances as one recording, with nothing between them."""
    return _saved([utterances], folder, RATE)


def joined_by_speaker(utterances: list[Utterance], folder: Path) -> list[Utterance]:
    """Save each speaker's utterances as one recording."""
    by_speaker = defaultdict(list)
    for utterance in utterances:
        by_speaker[utterance.speaker].append(utterance)
    return _saved(by_speaker.values(), folder, RATE)


def _saved(groups: Iterable[list[Utterance]], folder: Path, rate: int) -> list[Utterance]:
    recordings = []
    for number, group in enumerate(groups):
        path = folder / f"{number}.flac"
        with soundfile.SoundFile(path, "w", rate, 1, "PCM_16") as file:
            for utterance in group:
                file.write(as_pcm16(samples_of(utterance, rate)))
        recordings.append(Utterance(str(number), str(path), " ".join(utterance.text or "" for utterance in group)))
    return recordings


@dataclass(frozen=True)
class Condition:
    """One way to present a corpus. Peers take part only where they can do the job unaided."""

    prepare: Callable[[list[Utterance], Path], list[Utterance]] = unchanged
    jobs: int = 1
    environment: Mapping[str, str] = field(default_factory=dict)
    suits_peers: bool = False


PLAIN = "plain"
CONDITIONS = {
    PLAIN: Condition(suits_peers=True),
    "8khz": Condition(narrowband, suits_peers=True),
    "joined": Condition(joined),
    "per-speaker": Condition(joined_by_speaker),
    "two-threads": Condition(jobs=2),
    "joined-two-threads": Condition(joined, jobs=2),
    "avx2": Condition(environment=AVX2),
}
