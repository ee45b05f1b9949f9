"""Fits the weights that turn a word's features into its confidence, for the tunings in `cortivox/engine/backends`.

    python -m recipes.calibrate_confidence CORPUS

The corpus should be of speakers whom the model never heard: the quantiser's recipe sets some aside.
"""

import click
import numpy as np
from scipy.optimize import minimize

from benchmarks.confidence import area_under_curve, right_words
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.recognition.decoder import DecoderConfig

SYSTEMS = {
    "fast": ("en-us", "fast"),
    "balanced": ("en-us", "balanced"),
    "accurate": ("en-us", "accurate"),
    "Gaussian models": ("en-us-gaussian", "balanced"),
}


def judged_words(backend: SenoneBackend, utterances: list[Utterance]) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of each recognised word, and whether it is right."""
    decoder = backend.decoder(DecoderConfig())
    source, rows, right = decoder.sources.audio, [], []
    for utterance in utterances:
        cuts = source.cuts(source.open(utterance, None, None))
        paths = [decoder.paths(source.new_scorer(), cut.signal)[0] for cut in cuts]
        spans = [span for path in paths for span in path.spans if span.word]
        rows += map(decoder.preset.confidence.features, spans)
        right += right_words(utterance.text or "", [span.word or "" for span in spans])
    return np.array(rows), np.array(right)


@click.command()
@click.argument("corpus")
def main(corpus: str) -> None:
    """Print logistic weights for each kind of scores."""
    for name, (model, preset) in SYSTEMS.items():
        rows, right = judged_words(SenoneBackend(model, preset=preset), read_corpus(corpus))
        signed = rows * np.where(right, 1, -1)[:, None]
        weights = minimize(lambda w, x: np.logaddexp(0, -x @ w).mean(), np.zeros(rows.shape[1]), (signed,)).x
        area = area_under_curve(rows @ weights, right)
        fit = f"{len(right)} words, {right.mean():.1%} right, area under the curve {area:.3f}"
        click.echo(f"{name}: {tuple(weights.round(3).tolist())}  # {fit}")


if __name__ == "__main__":
    main()
