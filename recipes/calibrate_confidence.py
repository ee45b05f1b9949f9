"""Fits the weights that turn a word's evidence into its confidence, for `cortivox/engine/presets.py`.

    python -m recipes.calibrate_confidence CORPUS

The corpus should be of speakers whom the model never heard: the quantiser's recipe sets some aside.
"""

import click
import numpy as np
from scipy.optimize import minimize

from benchmarks.confidence import area_under_curve, right_words
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.batch.pipeline import open_recording
from cortivox.engine.confidence import evidence
from cortivox.engine.decoder import Decoder
from cortivox.engine.setup import Setup
from cortivox.engine.vocabulary import OpenVocabulary
from cortivox.frontend.segmenter import whole_utterances

SYSTEMS = {
    "fast": ("en-us", "fast"),
    "balanced": ("en-us", "balanced"),
    "accurate": ("en-us", "accurate"),
    "Gaussian models": ("en-us-gaussian", "balanced"),
}


def judged_words(setup: Setup, utterances: list[Utterance]) -> tuple[np.ndarray, np.ndarray]:
    """Return the evidence for each recognised word, and whether it is right."""
    decoder = Decoder(setup, OpenVocabulary(setup, None, []), "viterbi", "gated")
    rows, right = [], []
    for utterance in utterances:
        pieces = whole_utterances(open_recording(utterance, setup.sample_rate), setup.sample_rate)
        paths = [decoder.paths(setup.new_scorer(), piece.samples)[0] for piece in pieces]
        spans = [span for path in paths for span in path.spans if span.word]
        rows += map(evidence, spans)
        right += right_words(utterance.text or "", [span.word or "" for span in spans])
    return np.array(rows), np.array(right)


@click.command()
@click.argument("corpus")
def main(corpus: str) -> None:
    """Print logistic weights for each kind of scores."""
    for name, (model, preset) in SYSTEMS.items():
        rows, right = judged_words(Setup(model, preset=preset), read_corpus(corpus))
        signed = rows * np.where(right, 1, -1)[:, None]
        weights = minimize(lambda w, x: np.logaddexp(0, -x @ w).mean(), np.zeros(rows.shape[1]), (signed,)).x
        area = area_under_curve(rows @ weights, right)
        fit = f"{len(right)} words, {right.mean():.1%} right, area under the curve {area:.3f}"
        click.echo(f"{name}: {tuple(weights.round(3).tolist())}  # {fit}")


if __name__ == "__main__":
    main()
