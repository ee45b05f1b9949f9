"""Reading NeMo's manifests: on each line, a JSON object with `audio_filepath` and what else is known."""

import json
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from cortivox.engine.batch.utterance import LATEST_SECONDS, Utterance, listed_path
from cortivox.errors import InputError
from cortivox.files import read_text

MANIFEST_SUFFIXES = (".json", ".jsonl")


def read_manifest(path: Path, needs_text: bool = False) -> list[Utterance]:
    """Return an utterance for each line. A faulty one carries an `error`, unless all are faulty, which raises it."""
    lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    utterances, entries = [], []
    for number, line in lines:
        try:
            entry, utterance = _entry(line, path, needs_text)
        except InputError as error:
            entry, utterance = f"line-{number}", Utterance(None, None, error=f"{path}, line {number}: {error}")
        utterances.append(utterance)
        entries.append(entry)
    if all(utterance.error for utterance in utterances):
        raise InputError(utterances[0].error if utterances else f"{path}: lists no recordings")
    names = _names(entries, utterances)
    return [replace(one, id=name, speaker=one.speaker or name) for one, name in zip(utterances, names, strict=True)]


def _entry(line: str, manifest: Path, needs_text: bool) -> tuple[str, Utterance]:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InputError("is not a JSON object; a manifest has one on each line")
    entry, text, speaker = fields.get("audio_filepath"), fields.get("text"), fields.get("speaker")
    if not entry or not isinstance(entry, str):
        raise InputError('needs the path of a recording as "audio_filepath"')
    if not isinstance(text, str) and (needs_text or text is not None):
        raise InputError('needs a string as "text"')
    start, duration = _seconds(fields, "offset"), _seconds(fields, "duration")
    speaker, end = None if speaker is None else str(speaker), start + duration if duration else None
    return entry, Utterance(None, listed_path(entry, manifest), text, speaker, start, end)


def _seconds(fields: dict[str, Any], name: str) -> float:
    value = fields.get(name) or 0
    if not isinstance(value, int | float) or not 0 <= value < LATEST_SECONDS:
        raise InputError(f'needs seconds as "{name}", not {json.dumps(value)[:40]}')
    return float(value)


def _names(entries: list[str], utterances: list[Utterance]) -> list[str]:
    """A manifest has no ids. Take the file's name, and add its folders, the offset or a count where names clash."""
    paths = [Path(os.path.normpath(entry)) for entry in entries]
    n_files = Counter(path.stem for path in set(paths))
    folders = ["/".join(part for part in path.parent.parts if part not in (path.anchor, "..")) for path in paths]
    names = [
        f"{at}/{path.stem}" if at and n_files[path.stem] > 1 else path.stem
        for path, at in zip(paths, folders, strict=True)
    ]
    counts, seen = Counter(names), Counter[str]()
    for index, (name, utterance) in enumerate(zip(names, utterances, strict=True)):
        name += f"-{round(1000 * utterance.start):08d}" if counts[name] > 1 or utterance.start else ""
        seen[name] += 1
        names[index] = name if seen[name] == 1 else f"{name}-{seen[name]}"
    return names
