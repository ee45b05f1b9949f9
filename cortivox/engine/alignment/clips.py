"""The sentences of an aligned recording as utterances of their own, and a Kaldi-style data folder that holds them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from cortivox.engine.batch.utterance import Utterance
from cortivox.engine.inputs.sources import open_recording
from cortivox.engine.results import AnyResult, AnyWord
from cortivox.engine.results.words import mean_confidence, pause_between
from cortivox.errors import OutputError
from cortivox.files import PathLike, atomic_path
from cortivox.frontend.samples import NO_SAMPLES
from cortivox.saving import claimed, refuse_inputs, saving

_MARGIN_SECONDS = 0.2
_OVERLAP_SECONDS = 0.1  # of another voice, with which a clip is left out
_GAP_SECONDS = 1.5  # so long a gap between two words may hold speech that the text lacks
_SHORTEST_PART_SECONDS = 1.0
_LEAST_CONFIDENCE = 0.5
_TABLES = ("wav.scp", "text", "utt2spk", "spk2utt")
_PROBE_RATE = 16000
_LONGEST_NAME = 40


def sentences_of(result: AnyResult, whole: Utterance) -> list[Utterance]:
    """Return the sentences of an aligned utterance whose text is sure to be what is said, in order of time.

    A sentence is parted at a word that was not heard, and at a long gap.
    """
    by_channel = defaultdict(list)
    for segment in result.segments:
        for words in _heard_parts(segment.words):
            by_channel[segment.channel].append((words, len(words) == len(segment.words)))
    clips = []
    for channel, parts in by_channel.items():
        parts.sort(key=lambda part: part[0][0].start)
        selection = replace(whole.selection, channel=channel) if channel else whole.selection
        onsets = [*(words[0].start for words, _ in parts[1:]), result.offset + result.duration + _MARGIN_SECONDS]
        covered = result.offset - _MARGIN_SECONDS
        for (words, is_whole), onset in zip(parts, onsets, strict=True):
            start, end = words[0].start, words[-1].end
            before, after, covered = start - covered, onset - end, max(covered, end)
            is_sure = (mean_confidence(words) or 0) >= _LEAST_CONFIDENCE and min(before, after) > -_OVERLAP_SECONDS
            if is_sure and (is_whole or end - start >= _SHORTEST_PART_SECONDS):
                lead, tail = np.clip([before / 2, after / 2], 0, _MARGIN_SECONDS).tolist()
                start, end = max(start - lead, result.offset), min(end + tail, result.offset + result.duration)
                text, speaker = " ".join(word.word for word in words), words[0].speaker or whole.speaker
                clips.append(part_of(replace(whole, speaker=speaker, selection=selection), text, start, end))
    return sorted(clips, key=lambda clip: clip.start)


def part_of(whole: Utterance, text: str, start: float, end: float) -> Utterance:
    """Return a part of an utterance, named as Kaldi's segments are: by its hundredths of a second."""
    name = f"{whole.id or whole.path}-{round(100 * start):07}-{round(100 * end):07}"
    return replace(whole, id=name, text=text, start=round(start, 4), end=round(end, 4))


def _heard_parts(words: Sequence[AnyWord]) -> list[list[Any]]:
    parts: list[list[AnyWord]] = [[]]
    for word in words:
        if word.start is None or (parts[-1] and pause_between(parts[-1][-1], word) >= _GAP_SECONDS):
            parts.append([])
        if word.start is not None:
            parts[-1].append(word)
    return [part for part in parts if part]


class ClipFolder:
    """Clips as 16-bit WAV at their recording's own rate. `given_rate` is that of headerless audio."""

    def __init__(self, folder: Path, given_rate: int | None, overwrite: bool, inputs: Iterable[PathLike]) -> None:
        self._folder, self._given_rate = folder, given_rate
        self.entries: dict[str, tuple[str, str]] = {}  # the text and the speaker of each id
        if folder.exists() and not folder.is_dir():
            raise OutputError(f"{folder}: is a file, but clips need a folder")
        refuse_inputs([folder / name for name in _TABLES], inputs)
        if (folder / "segments").exists():
            raise OutputError(f"{folder}: has a segments file, which would not fit the clips; choose another folder")
        if not overwrite and any((folder / name).exists() for name in (*_TABLES, "audio")):
            raise OutputError(f"{folder}: already holds data; give --overwrite to replace it")

    def claimed(self) -> AbstractContextManager[Path]:
        """Keep other runs off the folder."""
        return claimed(self._folder / _TABLES[0])

    def add(self, result: AnyResult, whole: Utterance) -> None:
        """Write the sentences of an aligned utterance, reading it once for each channel."""
        import soundfile

        clips = sorted(sentences_of(result, whole), key=lambda clip: str(clip.selection.channel))
        for selection, own in groupby(clips, lambda clip: clip.selection):
            for clip, samples, rate in self._sounds(replace(whole, selection=selection), own):
                recording, *times = str(clip.id).rsplit("-", 2)
                speaker = _as_name(clip.speaker or "") or _as_name(recording) or "speaker"
                name = "-".join([*dict.fromkeys([speaker, _as_name(recording)]), *times])  # Kaldi sorts by speaker
                while name in self.entries:
                    name += "_"
                soundfile.write(wav := BytesIO(), samples.clip(-1, 1), rate, "PCM_16", format="WAV")
                with atomic_path(self._folder / "audio" / f"{name}.wav") as draft:
                    draft.write_bytes(wav.getvalue())
                self.entries[name] = str(clip.text), speaker

    def _sounds(self, whole: Utterance, clips: Iterable[Utterance]) -> Iterator[tuple[Utterance, np.ndarray, int]]:
        next(iter(probe := open_recording(whole, _PROBE_RATE, self._given_rate)), None)
        rate = round(probe.source_rate)
        blocks, held = iter(open_recording(whole, rate, self._given_rate)), NO_SAMPLES
        n_read = round(whole.start * rate)
        for clip in clips:
            first, stop = round(clip.start * rate), round((clip.end or 0) * rate)
            while n_read < stop and (block := next(blocks, None)) is not None:
                held, n_read = np.concatenate([held[max(first - n_read + len(held), 0) :], block]), n_read + len(block)
            held = held[max(first - n_read + len(held), 0) :]
            yield clip, held[: stop - first], rate

    def finish(self) -> None:
        """Write the tables. Until then, those of an earlier run stay."""
        names, by_speaker = sorted(self.entries), defaultdict(list)
        for name in names:
            by_speaker[self.entries[name][1]].append(name)
        tables = (
            (f"{name} audio/{name}.wav" for name in names),
            (f"{name} {self.entries[name][0]}" for name in names),
            (f"{name} {self.entries[name][1]}" for name in names),
            (" ".join([speaker, *own]) for speaker, own in sorted(by_speaker.items())),
        )
        for table, lines in zip(_TABLES, tables, strict=True) if names else ():
            with saving(self._folder / table) as file:
                file.writelines(f"{line}\n".encode(errors="replace") for line in lines)


def _as_name(text: str) -> str:
    """Return what is safe in an id and in a file's name."""
    return re.sub(r"\W+", "_", text).strip("_").encode()[-_LONGEST_NAME:].decode(errors="ignore")
