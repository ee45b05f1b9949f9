"""How each part of a model learns from labelled speech: its Gaussians, its network and its language model."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec

from cortivox.engine.adaptation import mllr
from cortivox.engine.adaptation.labels import speech_seconds
from cortivox.engine.training.labelling import LabelledUtterance
from cortivox.models.acoustic.model import AcousticModel, Topic
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.mixture import mix_ngrams
from cortivox.models.ngram.sentences import Sentences

SHIFT_SECONDS = 3.0  # the speech that is needed to shift the means
NETWORK_SECONDS = 60.0  # of utterances with a text
TOPIC_WORDS = 200

_MLLR_ROUNDS = 2
_ADAPTED_SAY = 1.6  # how much more Gaussians that know the speaker count, beside a quantiser that does not
_TOPIC_WEIGHT, _HALF_WEIGHT_WORDS = 0.35, 2000  # the weight of an endless text, and the words that get half of it
_TOO_LITTLE = "%.1f s of speech is too little for MLLR, which needs %g s: %s."

_log = logging.getLogger(__name__)


def with_gaussians(
    model: AcousticModel, labelled: Sequence[LabelledUtterance], has_new_network: bool
) -> tuple[AcousticModel, str]:
    """Return the model with a new codebook, and the name of the method that the seconds of speech allow."""
    codebook, frames = model.codebook, [one.frames for one in labelled]
    if (seconds := speech_seconds(model, frames)) < SHIFT_SECONDS:
        _log.warning(_TOO_LITTLE, seconds, mllr.LEAST_SECONDS, "the model is unchanged")
        return model, "none"
    if seconds < mllr.LEAST_SECONDS:
        _log.warning(_TOO_LITTLE, seconds, mllr.LEAST_SECONDS, "the model's means were only shifted")
        return replace(model, codebook=mllr.shifted(codebook, mllr.counted(codebook, frames))), "shift"
    with_text = speech_seconds(model, (one.frames for one in labelled if one.example))
    if model.quantiser and not has_new_network and with_text >= mllr.LEAST_SECONDS:
        model = replace(model, scale=min(model.scale, 1.0) * _ADAPTED_SAY)
    return replace(model, codebook=mllr.adapted(codebook, frames, model, _MLLR_ROUNDS)), "MLLR and MAP"


def with_network(
    model: AcousticModel, labelled: Sequence[LabelledUtterance], on_work: Callable[[float], None]
) -> AcousticModel:
    """Return the model with a fine-tuned quantiser, or say why not. Its own guesses would teach it nothing."""
    if model.quantiser is None:
        return model
    if find_spec("torch") is None:
        _log.warning("The network is left out: it needs PyTorch, from the extra: pip install '.[neural]'")
        return model
    if not (examples := [one.example for one in labelled if one.example]):
        _log.warning("The network is left out: it needs %g s of speech with transcripts or a teacher.", NETWORK_SECONDS)
        return model
    from cortivox.engine.neural.fine_tuning import fine_tuned

    _log.info("Adapting the network.")
    return replace(model, quantiser=fine_tuned(model.quantiser, examples, model.phones, on_work))


def with_topic(model: AcousticModel, labelled: Sequence[LabelledUtterance]) -> AcousticModel:
    """Return the model with n-grams of the teacher's text. Transcripts are often read prompts, which tell no topic."""
    sentences = [one.words for one in labelled if one.origin == "teacher"]
    if (n_words := sum(map(len, sentences))) < TOPIC_WORDS:
        if sentences:
            _log.warning("The language model is left out: it needs %d words from the teacher.", TOPIC_WORDS)
        return model
    ngrams, weight = kneser_ney(Sentences.of(sentences)), _TOPIC_WEIGHT * n_words / (n_words + _HALF_WEIGHT_WORDS)
    if earlier := model.topic:
        ngrams = mix_ngrams(ngrams, earlier.ngrams, weight / (weight + earlier.weight))
        weight = max(weight, earlier.weight)
    return replace(model, topic=Topic(ngrams, weight))
