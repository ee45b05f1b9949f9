"""`cortivox prepare`: all the work of first runs, done by running each task once."""

import compileall
import sys
from pathlib import Path
from typing import Any

import click
import numpy as np

import cortivox
from cortivox.cli import options
from cortivox.cli.messages import tell
from cortivox.engine.batch.warm_up import RATE, sample_speech, warm_up_recognizer, warm_up_stream
from cortivox.errors import CortivoxError
from cortivox.models.builtin import builtin_sample_path
from cortivox.models.pretrained.names import is_parakeet

Settings = dict[str, Any]

_TEXT = "turn on the kitchen light"
_UNLISTED = "zorblatt"  # a word that is pronounced by rule
_REPEATS = 30  # enough speech for a second pass


@click.command("prepare")
@options.model
@options.dictionary
@click.option("--lm", type=options.EXISTING_FILE, help="An n-gram language model; default: the model's.")
@click.option("--preset", type=click.Choice(options.PRESETS), help="Prepare this preset alone; default: all.")
def command(preset: str | None, lm: Path | None, **given: Any) -> None:
    """Download, convert, compile and cache all that a model needs to transcribe, spot, align and plot.

    Run it as the owner of the installation, and users who can only read that start quickly too. If CORTIVOX_CACHE or
    NUMBA_CACHE_DIR name other folders for the caches, those users need the same settings. Kernels are compiled for
    this kind of processor.
    """
    sys.dont_write_bytecode = False
    compileall.compile_dir(Path(__file__).parents[1], quiet=2)

    from cortivox.models.cache import install_used_entries

    left_out = set()
    for name in [preset] if preset else options.PRESETS:
        tell(f"Preparing the preset {name}.")
        model, language = options.given(**given, preset=name), options.given(lm=lm)
        _transcribe(model, language)
        for task in (_add_words, _follow_grammar, _spot, _align, _run_cortically):
            try:
                task(model, language)
            except CortivoxError as error:
                left_out.add(str(error))
    if is_parakeet(given["model"]):  # its checks and word times use the built-in model, but not on every recording
        _spot({}, {})
        _align({}, {})
    for reason in sorted(left_out):
        tell(f"Left out: {reason}")
    tell(f"Prepared. The cache is in {install_used_entries()}.")


def _transcribe(model: Settings, language: Settings) -> None:
    recognizer = cortivox.Recognizer(**model, **language)
    warm_up_recognizer(recognizer)
    recognizer.transcribe(np.tile(sample_speech(), _REPEATS if model["preset"] == "accurate" else 2), RATE)


def _add_words(model: Settings, language: Settings) -> None:
    cortivox.Recognizer(**model, **language, words=[_UNLISTED]).transcribe(builtin_sample_path())


def _follow_grammar(model: Settings, _language: Settings) -> None:
    recognizer = cortivox.Recognizer(**model, phrases=[_TEXT, _UNLISTED])
    recognizer.transcribe(builtin_sample_path(), alternatives=2)
    warm_up_stream(recognizer.stream(RATE))


def _spot(model: Settings, _language: Settings) -> None:
    spotter = cortivox.KeywordSpotter([_TEXT, _UNLISTED], **model)
    spotter.spot(builtin_sample_path())
    warm_up_stream(spotter.stream(RATE))


def _align(model: Settings, _language: Settings) -> None:
    aligner = cortivox.Aligner(**model)
    for text in (_TEXT, f"{_TEXT}. {_UNLISTED} 21"):
        aligner.align(builtin_sample_path(), text).format("textgrid")


def _run_cortically(model: Settings, _language: Settings) -> None:
    recognizer = cortivox.Recognizer(**model, phrases=[_TEXT, _UNLISTED], search="cortical")
    recognizer.transcribe(builtin_sample_path())
    recognizer.beliefs(builtin_sample_path())
    recognizer.beliefs(builtin_sample_path(), text=_TEXT)
