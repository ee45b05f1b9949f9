"""Decoding a CTC network's scores with one language model, beside greedy decoding, pyctcdecode and flashlight."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import click
import numpy as np
from platformdirs import user_cache_path
from scipy.special import log_softmax

from benchmarks.measure import data_folder, machine, print_table, timed
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.output.error_rate import count_errors
from cortivox.engine.recognizer import Recognizer
from cortivox.errors import CortivoxError
from cortivox.files import atomic_path
from cortivox.frontend.audio import read_samples
from cortivox.models.builtin import builtin_lm_path
from cortivox.models.ctc.model import CTCModel
from cortivox.models.ngram.model import read_ngrams

NETWORK = "facebook/wav2vec2-base-960h"

Settings = dict[str, float]


class Peer(NamedTuple):
    """Each peer gets the best of its `weights` for the very speech that is measured, and then each of its `beams`."""

    weights: list[Settings]
    beams: list[Settings]  # the first is the one at which the weights are chosen


PEERS = {
    "pyctcdecode": Peer(
        [{"alpha": alpha, "beta": beta} for alpha, beta in product((0.15, 0.3, 0.5, 0.7), (0, 1.5, 3))],
        [{"beam_width": 100}, {"beam_width": 20}, {"beam_width": 5}, {"beam_width": 1}],
    ),
    "flashlight": Peer(
        [{"lm_weight": weight, "word_score": score} for weight, score in product((0.7, 1.2, 1.8), (-2, 0, 2))],
        [
            {"beam": 50, "token_beam": 10, "threshold": 25},
            {"beam": 500, "token_beam": 32, "threshold": 25},
            {"beam": 10, "token_beam": 5, "threshold": 15},
        ],
    ),
}


class Speech(NamedTuple):
    """A corpus as the network has scored it."""

    model: CTCModel
    texts: list[str]
    paths: list[Path]
    scores: list[np.ndarray]

    def row(self, system: str, settings: str, texts: list[str], cpu_seconds: float) -> list[Any]:
        """Return one line of the table."""
        seconds = self.model.frame_seconds * sum(map(len, self.scores))
        return [system, settings, f"{count_errors(self.texts, texts).rate:.2%}", seconds / cpu_seconds]


@click.command()
@click.option("--corpus", default="librispeech-dev-other", show_default=True, help="A set of the data, or a folder.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=user_cache_path("cortivox-benchmarks"),
    help="Where the network's scores and the ARPA file are kept between runs.",
)
@click.option(
    "--peer-python",
    default=sys.executable,
    metavar="PYTHON",
    help="The interpreter that has kenlm with pyctcdecode (which needs NumPy 1) and flashlight-text.",
)
def command(corpus: str, cache: Path, peer_python: str) -> None:
    """Measure errors and the speed of the search alone. The first run on a corpus needs the extra `neural`."""
    try:
        speech = scored_speech(Path(corpus) if Path(corpus).is_dir() else data_folder(corpus), cache)
    except CortivoxError as error:
        raise click.ClickException(str(error)) from error
    rows = [_measured(speech, "greedy", "", partial(greedy, speech.model))]
    for preset in ("fast", "balanced", "accurate"):
        decode = Recognizer(speech.model, preset=preset).decode
        rows.append(_measured(speech, "cortivox", preset, lambda scores, decode=decode: decode(scores).text))
    for peer in PEERS:
        rows += _peer_rows(speech, peer, partial(run_peer, speech, cache, peer_python, peer))
    click.echo(machine())
    print_table(f"{NETWORK} on {corpus}", ["decoder", "settings", "word errors", "times real time"], rows)


def scored_speech(corpus: Path, cache: Path) -> Speech:
    """Return a corpus's log-probabilities, running the network only for those that the cache lacks."""
    utterances, folder = [u for u in read_corpus(corpus) if not u.error], cache / corpus.resolve().name
    paths, described = [folder / f"{quote(u.id or '', safe='')}.npy" for u in utterances], cache / "model.json"
    missing = [(utterance, path) for utterance, path in zip(utterances, paths, strict=True) if not path.exists()]
    if missing or not described.exists():
        model = CTCModel.from_pretrained(NETWORK)
        folder.mkdir(parents=True, exist_ok=True)
        described.write_text(json.dumps([model.vocabulary, model.blank, model.frame_seconds]), encoding="utf-8")
        for utterance, path in missing:
            samples = read_samples(utterance.usable_path, model.sample_rate, None, utterance.start, utterance.end)
            with atomic_path(path) as partial_path, partial_path.open("wb") as file:
                np.save(file, log_softmax(model.network(samples), axis=1))
    model = CTCModel(*json.loads(described.read_text(encoding="utf-8")))
    return Speech(model, [u.text or "" for u in utterances], paths, [np.load(path) for path in paths])


def greedy(model: CTCModel, scores: np.ndarray) -> str:
    """Return the best token of each frame, without repeats and blanks."""
    tokens = (model.vocabulary[column] for column, _ in groupby(scores.argmax(axis=1).tolist()))
    return "".join(token for token in tokens if len(token) == 1).replace("|", " ").lower()


def run_peer(speech: Speech, cache: Path, python: str, peer: str, settings: list[Settings]) -> list[Any]:
    """Return a peer's texts and CPU seconds at each of the settings."""
    ngrams, arpa = read_ngrams(builtin_lm_path()), cache / "en-us.arpa"
    if not arpa.exists():
        ngrams.write_arpa(arpa)
    request = {
        "peer": peer,
        "scores": list(map(str, speech.paths)),
        "settings": settings,
        "tokens": [token.lower() for token in speech.model.vocabulary],
        "arpa": str(arpa),
        "words": [word for word in ngrams.words if not word.startswith("<")],
    }
    script = [python, str(Path(__file__).with_name("ctc_peers.py"))]
    return json.loads(
        subprocess.run(script, input=json.dumps(request), capture_output=True, text=True, check=True).stdout
    )


def _measured(speech: Speech, system: str, settings: str, decode: Callable[[np.ndarray], str]) -> list[Any]:
    decode(speech.scores[0])
    texts, cpu_seconds, _ = timed(lambda: [decode(scores) for scores in speech.scores])
    return speech.row(system, settings, texts, cpu_seconds)


def _peer_rows(speech: Speech, peer: str, run: Callable[[list[Settings]], list[Any]]) -> Iterator[list[Any]]:
    weights, beams = PEERS[peer]
    try:
        errors = [count_errors(speech.texts, texts).errors for texts, _ in run([w | beams[0] for w in weights])]
        settings = [weights[int(np.argmin(errors))] | beam for beam in beams]
        outcomes = run(settings)
    except (subprocess.CalledProcessError, OSError) as error:
        cause = (getattr(error, "stderr", "") or str(error)).strip().splitlines()[-1]
        click.echo(f"{peer} is left out ({cause}); see --peer-python", err=True)
        return
    for setting, outcome in zip(settings, outcomes, strict=True):
        yield speech.row(peer, ", ".join(f"{name} {value}" for name, value in setting.items()), *outcome)
