"""Fits the constants in cortivox/engine/backends/quantiser_tuning.py. Needs scikit-learn.

    python -m recipes.fit_commands CORPUS [--commands CORPUS] [--model en-us-gaussian]

CORPUS is half an hour of transcribed speech by people whom the model has never heard. Its own phrases serve as
keywords and commands, and the rest of it as impostors. --commands adds recordings of phrases that were said alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import click
import numpy as np
from sklearn.linear_model import LogisticRegression

from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.recognition.decoder import DecoderConfig
from cortivox.engine.spotting.detection import Detection
from cortivox.engine.spotting.finder import DetectionSearch
from cortivox.engine.tuning.rejection import n_phones
from cortivox.frontend.audio import read_samples
from recipes.command_trials import RATE, Speech, aligned, cut_phrases, through_channels

N_PHRASES, N_KEYWORDS, IMPOSTORS_OF_A_LENGTH = 600, 150, 25
ALONE_WEIGHT = 4  # people mostly say a keyword by itself, which read speech does not show
# By phones, for a random word in speech that never stops. Short keywords are parts of so many other words that a
# lower rate would leave hardly a true hit.
FALSE_ALARMS_AN_HOUR = {3: 8.0, 4: 3.0, 5: 1.0, 6: 0.5, 7: 0.5, 8: 0.5, 9: 0.5, 10: 0.5}
COMMANDS_IN_A_LIST = 20
REJECTED_COMMANDS = 0.02


def fit_spotting(
    backend: SenoneBackend, running: list[Speech], alone: list[Speech], said: list[str], impostors: dict[str, int]
) -> None:
    """Print logistic weights that tell keywords from impostors, with a midpoint that false alarms seldom reach.

    The false hits of the phrases that are said do not count: most are other forms of the same word.
    """
    near = near_misses(said, [word.word for speech in running for word in speech.words])
    keywords = list(dict.fromkeys([*said, *near, *impostors]))
    search = backend.keyword_finder(keywords, None).searches.take()
    trials = [
        (
            backend.spotting.score.features(detection),
            is_right,
            group is alone,
            impostors.get(keywords[detection.keyword], 0),
        )
        for group in (running, alone)
        for speech in group
        for detection, is_right in _labelled(backend, search, keywords, speech)
        if is_right or keywords[detection.keyword] not in said
    ]
    rows, is_right, is_alone, lengths = map(np.array, zip(*trials, strict=True))
    model = LogisticRegression(max_iter=1000).fit(rows[:, 1:], is_right, np.where(is_right & is_alone, ALONE_WEIGHT, 1))
    weights = np.append(model.intercept_, model.coef_)

    hours = IMPOSTORS_OF_A_LENGTH * sum(len(speech.samples) for speech in running) / RATE / 3600
    alarms = {length: rows[(lengths == length) & ~is_alone] for length in FALSE_ALARMS_AN_HOUR}
    weights = _with_wanted_alarms(weights, alarms, hours).round(2)
    click.echo(f"the bias and weights of the keyword score: {weights.tolist()}")
    rates = (f"{length} phones {np.sum(found @ weights > 0) / hours:.1f}" for length, found in alarms.items())
    click.echo(f"  false alarms an hour: {', '.join(rates)}")
    for name, group, chosen in (("in running speech", running, ~is_alone), ("said alone", alone, is_alone)):
        n_said = sum(len(speech.times_of(phrase)) for speech in group for phrase in keywords if phrase in speech.text)
        click.echo(f"  finds {np.sum(chosen & is_right & (rows @ weights > 0))} of {n_said} keywords {name}")


def _with_wanted_alarms(weights: np.ndarray, alarms: dict[int, np.ndarray], hours: float) -> np.ndarray:
    """Find the threshold that each length needs, and take the best line through them into the weights."""
    thresholds = {
        length: np.sort(found @ weights)[-1 - rank]
        for length, found in alarms.items()
        if (rank := round(FALSE_ALARMS_AN_HOUR[length] * hours)) < len(found)
    }
    slope, intercept = np.polyfit(np.log(list(thresholds)), list(thresholds.values()), 1)
    return weights - np.pad([intercept, slope], (0, len(weights) - 2))


def unsaid_phrases(backend: SenoneBackend, running: list[Speech], rng: np.random.Generator) -> dict[str, int]:
    """Return random words of the dictionary that nobody says, with their phones. Half of the long ones are pairs."""
    said, lexicon = {word.word for speech in running for word in speech.words}, backend.lang.pronouncer.lexicon
    words = (word for word in rng.permutation(list(lexicon)).tolist() if word.isalpha() and word not in said)

    def word_of(length: int) -> str:
        return next(word for word in words if len(lexicon.pronunciations(word)[0]) == length)

    return {
        f"{word_of(length // 2)} {word_of(length - length // 2)}" if length > 6 and is_pair else word_of(length): length
        for length in FALSE_ALARMS_AN_HOUR
        for is_pair in np.resize([False, True], IMPOSTORS_OF_A_LENGTH)
    }


def _labelled(
    backend: SenoneBackend, search: DetectionSearch, keywords: list[str], speech: Speech
) -> Iterator[tuple[Detection, bool]]:
    """Yield the detections with whether they are right. Of several at one spoken keyword, only the closest counts."""
    scorer = backend.sources(backend.commands).audio.new_scorer()
    scorer.feed(_at_model_rate(backend, speech), final=True)
    search.start()
    search.advance(scorer)
    closest: dict[tuple[int, float], list[tuple[float, Detection]]] = {}
    for detection in search.detections(final=True):
        keyword, start, end = keywords[detection.keyword], *np.array(detection[1:3]) * scorer.step_seconds
        said = [(a, b) for a, b in speech.times_of(keyword) if a < end and start < b] if keyword in speech.text else []
        if said:
            closest.setdefault((detection.keyword, said[0][0]), []).append((abs(end - said[0][1]), detection))
        else:
            yield detection, False
    yield from ((min(rivals)[1], True) for rivals in closest.values())


def near_misses(phrases: Sequence[str], words: Sequence[str]) -> Iterator[str]:
    """Yield phrases with their last word changed into another that begins alike."""
    for phrase in phrases:
        *others, last = phrase.split()
        rivals = (word for word in words if word[:2] == last[:2] and word[:4] != last[:4])
        if others and (rival := next(rivals, None)):
            yield " ".join([*others, rival])


def fit_rejection(backend: SenoneBackend, running: list[Speech], alone: list[Speech]) -> None:
    """Print, for some tolerances, the allowances that reject few real commands, and the impostors that pass."""
    commands, short_impostors, long_impostors = [], [], []
    for first in range(0, len(alone), COMMANDS_IN_A_LIST):
        listed = alone[first : first + COMMANDS_IN_A_LIST]
        phrases = [speech.text for speech in listed]
        decoder = backend.decoder(DecoderConfig(phrases=phrases))
        scorer = decoder.sources.audio.new_scorer()
        strangers = [speech for speech in alone[first - COMMANDS_IN_A_LIST :] + alone if speech.text not in phrases]
        talk = running[first // COMMANDS_IN_A_LIST :: COMMANDS_IN_A_LIST * 4]
        for paths, group in ((commands, listed), (short_impostors, strangers[: len(listed)]), (long_impostors, talk)):
            paths += [decoder.paths(scorer, _at_model_rate(backend, speech))[0] for speech in group]
    said = [" ".join(span.word for span in path.spans if span.word) for path in commands]
    right = [path for path, text, speech in zip(commands, said, alone, strict=True) if text == speech.text]
    click.echo(f"{len(right)} of {len(commands)} commands are recognised")
    for tolerance in (backend.spotting.garbage_cost * np.array([0.6, 0.8, 1, 1.2])).round(2).tolist():
        base = replace(backend.commands.rejection, tolerance=tolerance)
        shares = [base.misfit(path) / base.allowed(n_phones(path)) for path in right]
        scale = float(np.quantile(shares, 1 - REJECTED_COMMANDS)) or 1.0
        rejection = replace(
            base, allowance=round(scale * base.allowance, 1), long_allowance=round(scale * base.long_allowance)
        )
        short, long = (np.mean(list(map(rejection.accepts, paths))) for paths in (short_impostors, long_impostors))
        click.echo(f"{rejection} accepts {short:.1%} of other short phrases and {long:.1%} of sentences")


def _at_model_rate(backend: SenoneBackend, speech: Speech) -> np.ndarray:
    return read_samples(speech.samples, backend.model.features.sample_rate, RATE)


@click.command()
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--commands", type=click.Path(exists=True, path_type=Path), help="A corpus of phrases said alone.")
@click.option("--model", default="en-us")
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Use only every N-th utterance.")
def main(corpus: Path, commands: Path | None, model: str, every: int) -> None:
    """Print the constants of spotting and rejection, with what they achieve on the corpus."""
    rng, backend = np.random.default_rng(0), SenoneBackend(model)
    running, spoken = aligned(corpus)[::every], aligned(commands)[::every] if commands else []
    cut = list(islice(cut_phrases(running, rng), N_PHRASES // every))
    keywords = [speech.text for speech in spoken + cut[: N_KEYWORDS // every]]
    running, alone = through_channels(running, rng), through_channels(spoken + cut, rng)
    fit_spotting(backend, running, alone, keywords, unsaid_phrases(backend, running, rng))
    fit_rejection(backend, running, alone)


if __name__ == "__main__":
    main()
