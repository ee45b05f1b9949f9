"""Lists the recordings of the open corpora that the shipped quantiser learns from."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cortivox.engine.batch.corpus import read_table
from cortivox.files import read_text
from cortivox.frontend.audio import read_samples

SAMPLE_RATE = 16000

_HELD_OUT_READERS = ("248", "831", "911", "2514", "2518", "3259", "3607", "4406", "5778", "6415")
_HOP = SAMPLE_RATE // 100
_FRAMES_BEFORE, _FRAMES_AFTER = 35, 40  # of quiet that trimming leaves


class Recording(NamedTuple):
    """One utterance of a corpus. Untranscribed clips have neither speaker nor text."""

    id: str
    corpus: str
    path: Path
    speaker: str | None
    text: str | None


def list_recordings(root: Path) -> list[Recording]:
    """Return every recording under `librispeech/`, `speechocean762/` and `common-voice/`, each once."""
    found = [
        *_librispeech(root / "librispeech"),
        *_speechocean(root / "speechocean762"),
        *_common_voice(root / "common-voice"),
    ]
    return sorted({recording.id: recording for recording in found}.values())


def held_out_speakers(recordings: list[Recording]) -> set[str | None]:
    """Return ten clean Libri-light speakers, and every second one of those who are only in `common-voice/other`."""
    in_other = {recording.speaker for recording in recordings if _in_other(recording)}
    elsewhere = {recording.speaker for recording in recordings if not _in_other(recording)}
    return {*_HELD_OUT_READERS, *sorted(in_other - elsewhere, key=str)[::2]}


def _in_other(recording: Recording) -> bool:
    return recording.path.parent.parts[-2:] == ("common-voice", "other")


def speech_of(recording: Recording) -> np.ndarray:
    """Return a recording's samples. Prompted clips lose the long waits before and after their speech."""
    samples = read_samples(recording.path, SAMPLE_RATE)
    if recording.corpus == "librispeech" or len(samples) < 20 * _HOP:
        return samples
    frames = samples[: len(samples) // _HOP * _HOP].reshape(-1, _HOP)
    decibels = 10 * np.log10((np.diff(frames) ** 2).mean(1) + 1e-12)
    decibels = np.convolve(np.pad(decibels, 2, "edge"), np.ones(5) / 5, "valid")
    quiet, loud = np.percentile(decibels, [10, 98])
    active = np.flatnonzero(decibels >= max(loud - 35, quiet + 0.3 * (loud - quiet)))
    return frames[max(0, active[0] - _FRAMES_BEFORE) : active[-1] + _FRAMES_AFTER].ravel()


def _librispeech(root: Path) -> Iterator[Recording]:
    texts = {name: text for path in root.rglob("*.trans.txt") for name, text in read_table(path).items()}
    for path in sorted([*root.rglob("*.flac"), *root.rglob("*.wav")]):
        if path.stem in texts:
            yield Recording(path.stem, "librispeech", path, path.stem.split("-")[0], texts[path.stem])


def _speechocean(root: Path) -> Iterator[Recording]:
    paths, speakers, texts = (read_table(root / "train" / name) for name in ("wav.scp", "utt2spk", "text"))
    for name, path in paths.items():
        yield Recording(f"so-{name}", "speechocean762", root / path, f"so-{speakers[name]}", texts[name])


def _common_voice(root: Path) -> Iterator[Recording]:
    validated = {}
    for path in sorted(root.rglob("validated.tsv")):
        for row in csv.DictReader(io.StringIO(read_text(path)), delimiter="\t", quoting=csv.QUOTE_NONE):
            validated[row["path"]] = (f"cv-{row['client_id'][:12]}", row["sentence"])
    for path in sorted(root.rglob("common_voice_en_*.mp3")):
        corpus = "common-voice" if path.name in validated else "untranscribed"
        yield Recording(path.stem, corpus, path, *validated.get(path.name, (None, None)))
