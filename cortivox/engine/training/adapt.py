"""Fitting a model to a speaker or a microphone, from transcribed speech or from the words that it is sure of."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cortivox.engine.adaptation import mllr
from cortivox.engine.adaptation.labels import LabelledFrames, recognised_frames, speech_seconds
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.parallel import ordered_map
from cortivox.engine.neural.labels import FRAME_RATE, MAX_SECONDS, Labeller
from cortivox.engine.recognition.decoder import DecoderConfig, LanguageModel
from cortivox.engine.recognition.graph_decoder import GraphDecoder
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.scoring.speaker import adapter_for
from cortivox.engine.training.inputs import (
    Corpus,
    claimed_output,
    name_of,
    partly_transcribed,
    readings_of_text,
    spoken_part,
    why_skipped,
)
from cortivox.engine.training.long_recordings import in_sentences
from cortivox.errors import CortivoxError, InputError
from cortivox.files import PathLike
from cortivox.models.acoustic.codebook import Codebook
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.ngram.model import NGramModel, read_ngrams

SHIFT_SECONDS = 3.0  # the speech that is needed to shift the means
_MLLR_ROUNDS = 2
_ADAPTED_SAY = 1.6  # how much more Gaussians that know the speaker count, beside a quantiser that does not
_TOO_LITTLE = "%.1f s of speech is too little for MLLR, which needs %g s: %s."

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AdaptationReport:
    """An adapted model, and how it came about."""

    model: AcousticModel
    method: str  # "MLLR and MAP", "shift" or "none"
    transcribed_seconds: float
    recognised_seconds: float  # of speech without a transcript, in which the recogniser was sure of its words
    skipped: Mapping[str, str]  # the reason for each utterance that could not be used


def adapt(
    corpus: Corpus,
    output: PathLike,
    *,
    model: AcousticModel | PathLike = "en-us",
    dictionary: Dictionary = None,
    lm: LanguageModel = None,
    overwrite: bool = False,
    sample_rate: int | None = None,
    jobs: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> AdaptationReport:
    """Move a model's Gaussians towards some speech, and save the result. The less speech, the simpler the change.

    Args:
        corpus: as for `train`, or any recording or folder. Speech without a transcript is recognised first.
        output: the new model file.
        model: "en-us", "en-us-gaussian", a model file or a Sphinx folder.
        dictionary: pronunciations, in place of the model's. A model that has none keeps them.
        lm: the n-gram model for recognising, in place of the model's. A model that has none keeps it.
        overwrite: replace `output` if it exists.
        sample_rate: the rate of headerless 16-bit PCM.
        jobs: threads.
        progress: called with the share of the work that has been done since the last call.

    Example:
        adapt("dictations", "my-voice.model")
        recognizer = Recognizer("my-voice.model")
    """
    utterances = partly_transcribed(corpus)
    with claimed_output(output, overwrite, utterances, corpus, model, dictionary, lm) as output:
        backend = SenoneBackend(model, dictionary)
        original = _self_contained(backend, lm)
        utterances = in_sentences(utterances, MAX_SECONDS, partial(backend.text_aligner, None), sample_rate, jobs)
        label_transcribed = partial(
            _transcribed, backend, Labeller(backend.model, backend.lang.pronouncer), sample_rate
        )
        if n_textless := sum(utterance.text is None and not utterance.error for utterance in utterances):
            _log.info("Recognising %d of %d recordings, which have no transcript.", n_textless, len(utterances))
            label_recognised = partial(_recognised, backend, backend.decoder(DecoderConfig(lm=lm)), sample_rate)

        def frames_or_fault(utterance: Utterance) -> list[LabelledFrames] | str:
            label = label_transcribed if utterance.text is not None or utterance.error else label_recognised
            try:
                return utterance.error or list(label(utterance)) or "no words were recognised with confidence"
            except CortivoxError as error:
                return str(error)

        from_text, from_decoder, skipped = list[LabelledFrames](), list[LabelledFrames](), dict[str, str]()
        for utterance, outcome in zip(utterances, ordered_map(frames_or_fault, utterances, jobs=jobs), strict=True):
            if isinstance(outcome, str):
                skipped[name_of(utterance)] = outcome
                _log.warning("Skipped %s: %s", name_of(utterance), outcome)
            else:
                (from_decoder if utterance.text is None else from_text).extend(outcome)
            if progress:
                progress(1 / len(utterances))
        if not (parts := from_text + from_decoder):
            raise InputError(f"there is no usable speech to adapt to{why_skipped(skipped)}")

        transcribed, recognised = speech_seconds(original, from_text), speech_seconds(original, from_decoder)
        codebook, method = _adapted(original, parts, transcribed + recognised)
        adapted = replace(original, name=output.stem, codebook=codebook)
        if adapted.quantiser and transcribed >= mllr.LEAST_SECONDS:
            adapted = replace(adapted, scale=min(adapted.scale, 1.0) * _ADAPTED_SAY)
        adapted.save(output)
    return AdaptationReport(adapted, method, transcribed, recognised, skipped)


def _transcribed(
    backend: SenoneBackend, labeller: Labeller, sample_rate: int | None, utterance: Utterance
) -> Iterator[LabelledFrames]:
    model, pronouncer, text = backend.model, backend.lang.pronouncer, utterance.text or ""
    for word in (word for readings in readings_of_text(pronouncer, text) for word in readings[0]):
        missing = [set(phones).difference(model.phones.names) for phones in pronouncer.pronunciations(word)]
        if all(missing):
            raise InputError(f"{word!r} has phones that the model lacks: {' '.join(sorted(missing[0]))}")
    samples = spoken_part(utterance, model.features.sample_rate, sample_rate, MAX_SECONDS)
    example = labeller.example(samples, text)
    if example is None or example.fit < -backend.speech.rejection.tolerance:
        raise InputError("it does not fit its text")
    features = adapter_for(model).fit(samples, backend.speech.adapt).features(samples)
    labelled = np.arange(len(features)) * FRAME_RATE // model.features.frame_rate
    yield LabelledFrames(features, example.senones.take(labelled, mode="clip"))


def _recognised(
    backend: SenoneBackend, decoder: GraphDecoder, sample_rate: int | None, utterance: Utterance
) -> Iterator[LabelledFrames]:
    source, adapter = decoder.sources.audio, adapter_for(backend.model)
    for cut in source.cuts(source.open(utterance, None, sample_rate)):
        if frames := recognised_frames(decoder, adapter.fit(cut.signal, backend.speech.adapt), cut.signal):
            yield frames


def _adapted(model: AcousticModel, frames: Sequence[LabelledFrames], seconds: float) -> tuple[Codebook, str]:
    """Return the new codebook and the name of the method that the seconds of speech allow."""
    codebook = model.codebook
    if seconds < SHIFT_SECONDS:
        _log.warning(_TOO_LITTLE, seconds, mllr.LEAST_SECONDS, "the model is unchanged")
        return codebook, "none"
    if seconds < mllr.LEAST_SECONDS:
        _log.warning(_TOO_LITTLE, seconds, mllr.LEAST_SECONDS, "the model's means were only shifted")
        return mllr.shifted(codebook, mllr.counted(codebook, frames)), "shift"
    return mllr.adapted(codebook, frames, model, _MLLR_ROUNDS), "MLLR and MAP"


def _self_contained(backend: SenoneBackend, lm: LanguageModel) -> AcousticModel:
    """Return the model, with the dictionary and n-grams that it had to be given."""
    model = backend.model
    if backend.lang.language == "en":
        return model
    if model.ngrams is None and lm is not None:
        model = replace(model, ngrams=lm if isinstance(lm, NGramModel) else read_ngrams(lm))
    return model if model.lexicon is not None else replace(model, lexicon=backend.lang.pronouncer.lexicon)
