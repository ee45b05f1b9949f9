"""Fits the weights that turn a word's features into its confidence, for the tunings in `cortivox/engine/backends`.

    python -m recipes.calibrate_confidence CORPUS [--conversation CORPUS]

The corpus should be read speech of speakers whom the model never heard: the quantiser's recipe sets some aside. With
conversation, four more constants are fitted: a scale and a shift of those log odds, and the weights of two means over
the utterance. They make the confidences true there, while those of the read speech stay near what they were.
"""

import click
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.confidence import area_under_curve, right_words
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.recognition.decoder import DecoderConfig
from cortivox.engine.tuning.calibration import fit, log_odds

SYSTEMS = {
    "fast": ("en-us", "fast"),
    "balanced": ("en-us", "balanced"),
    "accurate": ("en-us", "accurate"),
    "Gaussian models": ("en-us-gaussian", "balanced"),
}
_READ_SHARE = 2  # read speech counts so many times as much as conversation


def judged_words(backend: SenoneBackend, utterances: list[Utterance]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features of each recognised word, the means over its utterance, and whether it is right."""
    decoder = backend.decoder(DecoderConfig())
    source, rows, means, right = decoder.sources.audio, [], [], []
    for utterance in utterances:
        words = []
        for cut in source.cuts(source.open(utterance, None, None)):
            if spans := [span for span in decoder.paths(source.new_scorer(), cut.signal)[0].spans if span.word]:
                rows += map(decoder.preset.confidence.features, spans)
                means += [np.mean([(log_odds(span), fit(span)) for span in spans], axis=0)] * len(spans)
                words += [span.word or "" for span in spans]
        right += right_words(utterance.text or "", words)
    return np.array(rows), np.array(means), np.array(right)


def logistic_weights(rows: np.ndarray, targets: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """Return the weights with the least cross-entropy."""

    def loss(weights: np.ndarray) -> float:
        return np.average(np.logaddexp(0, rows @ weights) - targets * (rows @ weights), weights=counts)

    return minimize(loss, np.zeros(rows.shape[1])).x


@click.command()
@click.argument("corpus")
@click.option("--conversation", metavar="CORPUS")
def main(corpus: str, conversation: str | None) -> None:
    """Print logistic weights for each kind of scores: the bias, those of a word, and those that are shared."""
    for name, (model, preset) in SYSTEMS.items():
        backend = SenoneBackend(model, preset=preset)
        rows, means, right = judged_words(backend, read_corpus(corpus))
        weights = logistic_weights(rows, right)
        area = area_under_curve(rows @ weights, right)
        if conversation:
            talk_rows, talk_means, talk_right = judged_words(backend, read_corpus(conversation))
            odds = np.concatenate([rows, talk_rows]) @ weights
            both = np.column_stack([np.ones(len(odds)), odds, np.concatenate([means, talk_means])])
            counts = np.repeat([_READ_SHARE / len(rows), 1 / len(talk_rows)], [len(rows), len(talk_rows)])
            shift, scale, *shared = logistic_weights(both, np.append(expit(rows @ weights), talk_right), counts)
            weights = np.array([shift + scale * weights[0], *scale * weights[1:], *shared])
        summary = f"{len(right)} words, {right.mean():.1%} right, area under the curve {area:.3f}"
        click.echo(f"{name}: {tuple(weights.round(3).tolist())}  # {summary}")


if __name__ == "__main__":
    main()
