"""Alignment beside PocketSphinx: boundary errors, CPU time, and one long recording with an imperfect text."""

import random
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np
import soundfile

from benchmarks import systems
from benchmarks.measure import data_folder, in_own_process, machine, peak_megabytes, print_table, timed
from cortivox import Aligner
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.results import Result

_MODELS = ("en-us", "en-us-gaussian")
_BASELINE = "PocketSphinx, words only"
_SAME_SECONDS = 0.05
_CHANGED_SHARE = 0.05

Times = np.ndarray  # (n_words, 2) starts and ends; NaN for a word without times
AlignAll = Callable[[Sequence[Utterance]], list[Times | None]]


@click.command()
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Use only every N-th utterance.")
@click.option("--model", "models", multiple=True, default=_MODELS, help="Repeat for several. Default: both built-ins.")
@click.option("--seed", default=0, help="Chooses the sentences that are removed and added.")
def command(every: int, models: Sequence[str], seed: int) -> None:
    """Align arctic-slt against its labels, librispeech-dev-clean in parts and whole, and consultations."""
    click.echo(machine())
    labelled = read_corpus(data_folder("arctic-slt"))[::every]
    labels = read_ctm(data_folder("arctic-slt") / "words.ctm")
    read_aloud = read_corpus(data_folder("librispeech-dev-clean"))[::every]
    foreign = [str(utterance.text) for utterance in read_corpus(data_folder("librispeech-dev-other"))]

    aligners = {model: _cortivox(model) for model in models}
    aligners |= {"PocketSphinx, with phones": _pocketsphinx(True), _BASELINE: _pocketsphinx(False)}
    columns = ["system", "aligned", "CPU, µs per 10 ms", "times less CPU", "mean error, ms", "within 20 ms, %"]
    print_table(f"arctic-slt: {len(labelled)} utterances", columns, _races(aligners, labelled, labels))
    print_table(f"librispeech-dev-clean: {len(read_aloud)} utterances", columns[:4], _races(aligners, read_aloud, {}))
    columns = ["model", "text", "within 50 ms, %", "unspoken without times, %", "CPU, µs per 10 ms", "peak memory, MB"]
    print_table("The same as one recording", columns, _long_recording(models, read_aloud, foreign, seed))
    columns = ["model", "text", "spoken without times, %", "unspoken without times, %", "CPU, µs per 10 ms"]
    print_table("consultations", columns, _conversation(models, foreign, seed))


def read_ctm(path: Path) -> dict[str, Times]:
    """Return the times of each utterance's labels."""
    times = defaultdict(list)
    for name, _, start, length, *_ in map(str.split, path.read_text(encoding="utf-8").splitlines()):
        times[name].append((float(start), float(start) + float(length)))
    return {name: np.array(rows) for name, rows in times.items()}


def times_of(result: Result) -> Times:
    """Return the times of a result's words."""
    return np.array([(word.start, word.end) for word in result.words], float)


def imperfect(
    sentences: Sequence[tuple[str, Times]], foreign: Sequence[str], seed: int
) -> list[tuple[str, Times | None]]:
    """Remove some sentences and add as many foreign ones, which have no times."""
    generator, count = random.Random(seed), max(1, round(_CHANGED_SHARE * len(sentences)))
    removed = set(generator.sample(range(len(sentences)), count))
    changed: list[tuple[str, Times | None]] = [pair for index, pair in enumerate(sentences) if index not in removed]
    for text in generator.sample(list(foreign), count):
        changed.insert(generator.randint(0, len(changed)), (text, None))
    return changed


def agreement(found: Times, sentences: Sequence[tuple[str, Times | None]]) -> tuple[float, float | None]:
    """Return the percentages of spoken words with both ends in place, and of unspoken ones without times."""
    lengths = [len(text.split()) for text, _ in sentences]
    is_spoken = np.repeat([times is not None for _, times in sentences], lengths)
    expected = np.concatenate([times for _, times in sentences if times is not None])
    in_place = (np.abs(found[is_spoken] - expected) <= _SAME_SECONDS).all(axis=1)
    return 100 * in_place.mean(), None if is_spoken.all() else 100 * np.isnan(found[~is_spoken, 0]).mean()


def _cortivox(model: str) -> AlignAll:
    aligner = Aligner(model)
    return lambda utterances: [None if r.error else times_of(r) for r in aligner.align_many(utterances, jobs=1)]


def _pocketsphinx(with_phones: bool) -> AlignAll:
    from pocketsphinx import Decoder

    decoder = Decoder(lm=None, bestpath=False, loglevel="FATAL")  # the lattice pass only spoils the ends of words

    def run(pcm: bytes) -> None:
        decoder.start_utt()
        decoder.process_raw(pcm, full_utt=True)
        decoder.end_utt()

    def align(utterance: Utterance) -> Times | None:
        words = str(utterance.text).lower().split()
        try:
            decoder.set_align_text(" ".join(words))
            run(pcm := soundfile.read(utterance.path, dtype="int16")[0].tobytes())
            spans = [(span.word, span.start_frame, span.end_frame + 1) for span in decoder.seg() or ()]
            if with_phones:
                decoder.set_alignment()
                run(pcm)
                spans = [(word.name, word.start, word.start + word.duration) for word in decoder.get_alignment()]
        except RuntimeError:  # a word that its dictionary lacks, or no path
            return None
        frames = [span[1:] for span in spans if span[0][0] not in "<[("]
        return np.array(frames) / 100 if len(frames) == len(words) else None

    return lambda utterances: list(map(align, utterances))


def _races(aligners: dict[str, AlignAll], utterances: list[Utterance], labels: dict[str, Times]) -> Iterator[list]:
    """The pace counts only the audio that a system aligned, since a refusal takes no time."""
    seconds = [soundfile.info(utterance.path).duration for utterance in utterances]
    measured = {}
    for name, align_all in aligners.items():
        align_all(utterances[:2])
        found, cpu_seconds, _ = timed(partial(align_all, utterances))
        aligned = {index: times for index, times in enumerate(found) if times is not None}
        measured[name] = aligned, 1e4 * cpu_seconds / sum(seconds[index] for index in aligned)
    for name, (aligned, pace) in measured.items():
        row: list = [name, f"{len(aligned)} of {len(utterances)}", pace, measured[_BASELINE][1] / pace]
        if labels:
            errors = np.concatenate([np.abs(times - labels[str(utterances[i].id)]) for i, times in aligned.items()])
            row[1] += f", {np.isnan(errors[:, 0]).sum()} words without times"
            row += [1000 * np.nanmean(errors), 100 * (errors <= 0.02).mean()]
        yield row


def _long_recording(
    models: Sequence[str], utterances: list[Utterance], foreign: list[str], seed: int
) -> Iterator[list]:
    with tempfile.TemporaryDirectory() as folder:
        path, starts = Path(folder, "joined.flac"), []
        with soundfile.SoundFile(path, "w", systems.RATE, 1) as joined:
            for utterance in utterances:
                starts.append(joined.frames / systems.RATE)
                joined.write(soundfile.read(utterance.path, dtype="int16")[0])
        for model in models:
            exact = []
            for utterance, times, start in zip(utterances, _cortivox(model)(utterances), starts, strict=True):
                failed = np.full((len(str(utterance.text).split()), 2), np.nan)  # these words count as misplaced
                exact.append((str(utterance.text), failed if times is None else times + start))
            for title, sentences in {"exact": exact, "5% removed, 5% added": imperfect(exact, foreign, seed)}.items():
                text = " ".join(text for text, _ in sentences)
                found, pace, megabytes = in_own_process(_align_long, model, path, text, utterances[0])
                yield [model, title, *agreement(found, sentences), pace, megabytes]


def _conversation(models: Sequence[str], foreign: list[str], seed: int) -> Iterator[list]:
    talks, generator = read_corpus(data_folder("consultations")), random.Random(seed)
    for model in models:
        aligner = Aligner(model)
        aligner.align(talks[0].usable_path, str(talks[0].text))  # compiles
        for title, share in {"exact": 0.0, "5% of sentences added": _CHANGED_SHARE}.items():
            untimed, cpu_seconds, seconds = {True: [], False: []}, 0.0, 0.0
            for talk in talks:
                lines = [(sentence, True) for sentence in re.split(r"(?<=[.?]) ", str(talk.text))]
                for text in generator.sample(foreign, round(share * len(lines))):
                    lines.insert(generator.randint(0, len(lines)), (text, False))
                text = "\n".join(sentence for sentence, _ in lines)
                result, cpu, _ = timed(partial(aligner.align, talk.usable_path, text, jobs=1))
                cpu_seconds, seconds = cpu_seconds + cpu, seconds + result.duration
                for word in result.words:
                    untimed[lines[word.line][1]].append(word.start is None)
            shares = (100 * np.mean(found) if found else None for found in untimed.values())
            yield [model, title, *shares, 1e4 * cpu_seconds / seconds]


def _align_long(model: str, path: Path, text: str, warm_up: Utterance) -> tuple[Times, float, float]:
    aligner = Aligner(model)
    aligner.align(warm_up.usable_path, str(warm_up.text))
    result, cpu_seconds, _ = timed(lambda: aligner.align(path, text, jobs=1))
    return times_of(result), 1e4 * cpu_seconds / result.duration, peak_megabytes()
