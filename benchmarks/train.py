"""Training and adaptation: time, memory and word errors, beside SphinxTrain where it is installed."""

import os
import platform
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import soundfile

from benchmarks.measure import data_folder, in_own_process, machine, peak_megabytes, print_table, timed
from benchmarks.systems import RATE, as_pcm16, samples_of
from cortivox import Recognizer, adapt, train
from cortivox.engine.batch.corpus import Utterance, read_corpus, read_table
from cortivox.engine.output.error_rate import count_errors
from cortivox.files import read_text

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
ADAPTATION_UTTERANCES = 50

# From Debian's sphinxtrain and sphinxbase-utils. Its launcher cannot find these scripts, so they are run directly.
SPHINXTRAIN = Path(f"/usr/lib/{platform.machine()}-linux-gnu/sphinxtrain")
SPHINXTRAIN_SCRIPTS = [
    "000.comp_feat/slave_feat.pl",
    "20.ci_hmm/slave_convg.pl",
    "30.cd_hmm_untied/slave_convg.pl",
    "40.buildtrees/slave.treebuilder.pl",
    "45.prunetree/slave.state-tying.pl",
    "50.cd_hmm_tied/slave_convg.pl",
]


@click.command()
@click.option("--jobs", default=2, show_default=True, help="Threads, or SphinxTrain's processes.")
@click.option("--sphinxtrain/--no-sphinxtrain", default=True, help="Run SphinxTrain on AN4, if it is installed.")
@click.option(
    "--librispeech",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Also train on this LibriSpeech folder, such as train-clean-5.",
)
def command(jobs: int, sphinxtrain: bool, librispeech: Path | None) -> None:
    """Train on AN4 and FSDD, and adapt to two speakers."""
    click.echo(machine())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        in_own_process(_trained, Path(__file__).parents[1] / "samples" / "corpus", folder / "model", {})  # compiles
        rows = list(_training_rows(folder / "model", jobs, librispeech))
        if sphinxtrain and SPHINXTRAIN.is_dir() and shutil.which("sphinx_fe"):
            rows.insert(3, _sphinxtrain_row(folder / "an4", jobs))
        print_table(f"Training, {jobs} jobs", ["corpus", "system", "seconds", "CPU seconds", "MB", "errors %"], rows)
        header = ["speaker", "model", "transcripts", "seconds", "errors % before", "after"]
        print_table(
            f"Adapting to {ADAPTATION_UTTERANCES} utterances", header, list(_adaptation_rows(folder / "model", jobs))
        )


def _error_rate(recognizer: Recognizer, utterances: Sequence[Utterance]) -> float:
    texts = [result.text for result in recognizer.transcribe_many(utterances)]
    return 100 * count_errors([utterance.text or "" for utterance in utterances], texts).rate


def _trained(corpus: Any, output: Path, settings: dict[str, Any]) -> tuple[float, float, float]:
    _, cpu, wall = timed(lambda: train(corpus, output, overwrite=True, **settings))
    return wall, cpu, peak_megabytes()


def _training_rows(model: Path, jobs: int, librispeech: Path | None) -> Iterator[list[Any]]:
    an4, fsdd = data_folder("an4"), data_folder("fsdd")
    runs: list[tuple[str, str, Any, dict[str, Any], Path, dict[str, Any]]] = [
        (
            "AN4",
            f"--codebook {kind}",
            an4 / "train",
            {"dictionary": an4 / "an4.dic", "codebook": kind},
            an4 / "test",
            {"lm": an4 / "an4.lm"},
        )
        for kind in ("state", "phone", "global")
    ]
    runs.append(("FSDD", "default, ten phrases", fsdd / "train", {}, fsdd / "test", {"phrases": DIGITS}))
    if librispeech:
        runs.append(
            (librispeech.name, "default", _librispeech(librispeech), {}, data_folder("librispeech-dev-clean"), {})
        )
    for name, system, corpus, settings, test, language in runs:
        costs = in_own_process(_trained, corpus, model, settings | {"jobs": jobs})
        yield [name, system, *costs, _error_rate(Recognizer(model, **language), read_corpus(test))]


def _librispeech(root: Path) -> list[Utterance]:
    return [
        Utterance(name, str(listing.with_name(f"{name}.flac")), text)
        for listing in sorted(root.rglob("*.trans.txt"))
        for name, text in read_table(listing).items()
    ]


def _adaptation_rows(output: Path, jobs: int) -> Iterator[list[Any]]:
    for speaker in ("arctic-bdl", "arctic-slt"):
        utterances = read_corpus(data_folder(speaker))
        known, rest = utterances[:ADAPTATION_UTTERANCES], utterances[ADAPTATION_UTTERANCES:]
        for model in ("en-us-gaussian", "en-us"):
            before = _error_rate(Recognizer(model), rest)
            for label, corpus in (("yes", known), ("no", [Utterance(each.id, each.path) for each in known])):
                start = time.perf_counter()
                adapt(corpus, output, model=model, overwrite=True, jobs=jobs)
                yield [
                    speaker,
                    model,
                    label,
                    time.perf_counter() - start,
                    before,
                    _error_rate(Recognizer(output), rest),
                ]


def _sphinxtrain_row(folder: Path, jobs: int) -> list[Any]:
    """Train SphinxTrain's default continuous triphones, and decode them with our search, as our own models are."""
    an4 = data_folder("an4")
    _lay_out_for_sphinxtrain(an4, folder, jobs)
    environment = os.environ | {"PERL5LIB": str(folder)}  # where the scripts find their settings
    start = time.perf_counter()
    for script in SPHINXTRAIN_SCRIPTS:
        call = ["perl", str(SPHINXTRAIN / "scripts" / script)]
        subprocess.run(call, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    model = folder / "model_parameters" / "an4.cd_cont_200"
    recognizer = Recognizer(model, dictionary=an4 / "an4.dic", lm=an4 / "an4.lm")
    return ["AN4", "SphinxTrain", seconds, None, None, _error_rate(recognizer, read_corpus(an4 / "test"))]


def _lay_out_for_sphinxtrain(an4: Path, folder: Path, jobs: int) -> None:
    (folder / "wav").mkdir(parents=True)
    (etc := folder / "etc").mkdir()
    shutil.copyfile(SPHINXTRAIN / "etc" / "feat.params", etc / "feat.params")
    for suffix in ("dic", "phone", "filler"):
        shutil.copyfile(an4 / f"an4.{suffix}", etc / f"an4.{suffix}")
    for part in ("train", "test"):
        utterances = read_corpus(an4 / part)
        for utterance in utterances:
            soundfile.write(folder / "wav" / f"{utterance.id}.wav", as_pcm16(samples_of(utterance)), RATE)
        (etc / f"an4_{part}.fileids").write_text("".join(f"{each.id}\n" for each in utterances))
        lines = (f"<s> {(each.text or '').upper()} </s> ({each.id})\n" for each in utterances)
        (etc / f"an4_{part}.transcription").write_text("".join(lines))
    changes = {
        "___DB_NAME___": "an4",
        "___BASE_DIR___": str(folder),
        "___SPHINXTRAIN_DIR___": str(SPHINXTRAIN),
        "___SPHINXTRAIN_BIN_DIR___": "/usr/lib/sphinxtrain",
        "$CFG_NPART = 1;": f"$CFG_NPART = {jobs};",
        '$CFG_QUEUE_TYPE = "Queue";': '$CFG_QUEUE_TYPE = "Queue::POSIX";',
    }
    settings = read_text(SPHINXTRAIN / "etc" / "sphinx_train.cfg")
    for old, new in changes.items():
        settings = settings.replace(old, new)
    (etc / "sphinx_train.cfg").write_text(settings)
