"""`cortivox align`: word and phone times for known text."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cortivox.cli import options
from cortivox.cli.messages import tell

if TYPE_CHECKING:
    from cortivox.engine.alignment.clips import ClipFolder
    from cortivox.engine.batch.corpus import Utterance
    from cortivox.engine.results import AnyResult

_MOST_LISTED = 200


@click.command("align")
@click.argument("source", metavar="AUDIO|CORPUS")
@click.argument("transcript", metavar="[TRANSCRIPT_FILE]", required=False, type=options.EXISTING_FILE)
@options.model
@options.language
@options.dictionary
@click.option("--words", type=options.EXISTING_FILE, help="Pronunciations to add to the dictionary, one a line.")
@options.preset
@click.option(
    "--clips",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Also write each sentence's audio and text, as a Kaldi-style data folder.",
)
@options.batch
def command(
    source: str,
    transcript: Path | None,
    model: str | Path | None,
    language: str | None,
    dictionary: Path | None,
    words: Path | None,
    preset: str | None,
    clips: Path | None,
    **batch_options: Any,
) -> None:
    """Find the times of the words and phones of a known text.

    Give an audio or video file with its transcript: plain text, SRT, WebVTT or a TextGrid. Or give a CORPUS: a
    Kaldi-style data folder, a NeMo manifest, or a folder of audio files with a .txt, .lab or .TextGrid beside each.
    Words that nobody says get no times, and speaker labels come back as tiers.
    """
    from cortivox.cli.runner import Batch

    utterances = _utterances(source, transcript)
    folder = _clip_folder(clips, source, transcript, utterances, batch_options) if clips else None
    batch = Batch([source], utterances, with_times=True, **batch_options)

    from cortivox.engine.aligner import Aligner

    aligner = Aligner(
        **options.given(model=model, language=language, dictionary=dictionary, words=words, preset=preset)
    )
    report = _Report()

    def aligned(pending: "Sequence[Utterance]", **settings: Any) -> "Generator[AnyResult, None, None]":
        with closing(aligner.align_many(pending, **settings)) as results:
            for utterance, result in zip(pending, results, strict=True):
                report.note(result)
                if folder:
                    folder.add(result, utterance)
                if folder and utterance is pending[-1]:
                    folder.finish()
                yield result

    try:
        batch.run(aligned)
    finally:
        report.tell(with_files=len(utterances) > 1)
        if folder:
            tell(f"Clips in {clips}: {len(folder.entries):,}.")


def _clip_folder(
    path: Path, source: str, transcript: Path | None, utterances: "list[Utterance]", batch_options: dict[str, Any]
) -> "ClipFolder":
    from cortivox.engine.alignment.clips import ClipFolder
    from cortivox.engine.batch.corpus import files_behind

    if batch_options["skip_existing"]:
        raise click.UsageError("--clips writes one whole data folder; leave out --skip-existing.")
    if source == "-" or (Path(source).exists() and not (Path(source).is_file() or Path(source).is_dir())):
        raise click.UsageError("--clips reads the audio twice, so it needs a file and not a pipe.")
    inputs = files_behind([source, transcript or source], utterances)
    folder = ClipFolder(path, batch_options["sample_rate"], batch_options["overwrite"], inputs)
    click.get_current_context().with_resource(folder.claimed())
    return folder


def _utterances(source: str, transcript: Path | None) -> "list[Utterance]":
    from cortivox.engine.batch.corpus import find_utterances, listing_of, read_corpus
    from cortivox.files import read_text

    is_corpus = Path(source).is_dir() or listing_of(Path(source)) is not None
    if is_corpus == (transcript is not None):
        raise click.UsageError("Give either an audio file and its transcript file, or one corpus folder.")
    if transcript is None:
        return read_corpus(source)
    return [replace(utterance, text=read_text(transcript)) for utterance in find_utterances(source)]


class _Report:
    """What deserves a second look when the run is over."""

    def __init__(self) -> None:
        self._failed: list[str] = []
        self._doubtful: list[tuple[float, str]] = []
        self._by_rule: Counter[str] = Counter()

    def note(self, result: "AnyResult") -> None:
        from cortivox.engine.alignment.text_fit import POOR_FIT

        if result.error:
            self._failed.append(str(result.id))
        elif any(POOR_FIT in warning for warning in result.warnings):
            self._doubtful.append((result.confidence or 0.0, str(result.id)))
        self._by_rule.update(result.by_rule)

    def tell(self, with_files: bool) -> None:
        if with_files:
            _tell_list("Failed", self._failed)
            _tell_list("Fit badly, worst first", (f"{name} ({fit:.2f})" for fit, name in sorted(self._doubtful)))
        _tell_list("Pronounced by rule", (word for word, _ in self._by_rule.most_common()))


def _tell_list(title: str, items: Iterable[str]) -> None:
    if items := list(items):
        listed = ", ".join(items[:_MOST_LISTED]) + (", ... (jsonl has them all)" if len(items) > _MOST_LISTED else "")
        width = shutil.get_terminal_size().columns
        text = f"{title} ({len(items):,}): {listed}"
        for line in textwrap.wrap(text, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False):
            tell(line)
