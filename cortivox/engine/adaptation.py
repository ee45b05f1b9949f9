"""Fitting a model to a speaker or a microphone, from transcribed speech or from the words that it is sure of."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cortivox.engine.batch.corpus import Utterance, find_utterances, read_corpus, with_transcript
from cortivox.engine.batch.parallel import ordered_map
from cortivox.engine.batch.pipeline import open_recording
from cortivox.engine.decoder import Decoder
from cortivox.engine.neural.labels import MAX_SECONDS, Labeller
from cortivox.engine.scoring.speaker import adapter_for
from cortivox.engine.setup import Dictionary, Setup
from cortivox.engine.training import mllr
from cortivox.engine.training.inputs import (
    Corpus,
    checked_output,
    listed_utterances,
    readings_of_text,
    spoken_part,
    why_skipped,
)
from cortivox.engine.training.statistics import add_frames, no_counts
from cortivox.engine.vocabulary import LanguageModel, vocabulary_of
from cortivox.errors import CortivoxError, InputError
from cortivox.files import PathLike
from cortivox.frontend.segmenter import whole_utterances
from cortivox.kernels.training import NOWHERE, Counts
from cortivox.models.acoustic.codebook import Codebook
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.ngram.model import NGramModel, read_ngrams

SHIFT_SECONDS, FULL_SECONDS = 3.0, 10.0  # the speech that is needed to shift the means, and for MLLR and MAP
_LEAST_CONFIDENCE = 0.7
_ROUNDS = 2
_ADAPTED_SAY = 1.6  # how much more Gaussians that know the speaker count, beside a quantiser that does not

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AdaptationReport:
    """An adapted model, and how it came about."""

    model: AcousticModel
    method: str  # "MLLR and MAP", "shift" or "none"
    transcribed_seconds: float
    recognised_seconds: float  # of speech without a transcript, in which the recogniser was sure of its words
    skipped: Mapping[str, str]  # the reason for each utterance that could not be used


class _Frames(NamedTuple):
    features: np.ndarray  # (n_frames, n_features)
    senones: np.ndarray  # (n_frames,)
    is_transcribed: bool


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
    """
    utterances = _with_any_texts(corpus)
    output = checked_output(output, overwrite, corpus, utterances, model, dictionary, lm)
    setup = Setup(model, dictionary)
    must_recognise = any(utterance.text is None and not utterance.error for utterance in utterances)
    decoder = Decoder(setup, vocabulary_of(setup, lm, None, None, None), "viterbi", "") if must_recognise else None
    parts, skipped = list[_Frames](), dict[str, str]()
    outcomes = ordered_map(_Listener(setup, decoder, sample_rate).frames_or_fault, utterances, jobs=jobs)
    for utterance, outcome in zip(utterances, outcomes, strict=True):
        if isinstance(outcome, str):
            skipped[str(utterance.id)] = outcome
            _log.warning("Skipped %s: %s", utterance.id, outcome)
        else:
            parts += outcome
        if progress:
            progress(1 / len(utterances))
    if not parts:
        raise InputError(f"there is no usable speech to adapt to{why_skipped(skipped)}")

    transcribed = _speech_seconds(setup.model, [part for part in parts if part.is_transcribed])
    recognised = _speech_seconds(setup.model, parts) - transcribed
    codebook, method = _adapted(setup.model, parts, transcribed, recognised)
    adapted = replace(_self_contained(setup, lm), name=output.stem, codebook=codebook)
    if adapted.quantiser and transcribed >= FULL_SECONDS:
        adapted = replace(adapted, scale=min(adapted.scale, 1.0) * _ADAPTED_SAY)
    adapted.save(output)
    return AdaptationReport(adapted, method, transcribed, recognised, skipped)


def _with_any_texts(corpus: Corpus) -> list[Utterance]:
    """Return the utterances, each with its transcript if it has one."""
    if not isinstance(corpus, str | os.PathLike):
        return listed_utterances(corpus)
    found, texts = list(find_utterances(corpus)), {}
    if len(found) == 1 and found[0].path == os.fspath(corpus):  # one recording
        return [replace(found[0], text=with_transcript(found[0]).text)]
    try:
        texts = {utterance.id: utterance.text for utterance in read_corpus(corpus)}
    except InputError as error:
        if len(found) > 1:
            _log.info("Adapting without transcripts (%s).", error)
    return [replace(utterance, text=texts.get(utterance.id)) for utterance in found]


class _Listener:
    """Turns utterances into the features that the model decodes, each with its senone."""

    def __init__(self, setup: Setup, decoder: Decoder | None, sample_rate: int | None) -> None:
        self._setup, self._decoder, self._given_rate = setup, decoder, sample_rate
        self._labeller = Labeller(setup.model, setup.pronouncer)

    def frames_or_fault(self, utterance: Utterance) -> list[_Frames] | str:
        try:
            if utterance.text is None:
                return list(self._recognised(utterance)) or "no words were recognised with confidence"
            return [self._transcribed(utterance, utterance.text)]
        except CortivoxError as error:
            return str(error)

    def _transcribed(self, utterance: Utterance, text: str) -> _Frames:
        self._require_phones(text)
        samples = spoken_part(utterance, self._setup.sample_rate, self._given_rate, MAX_SECONDS)
        if (frames := self._labelled(samples, text, is_transcribed=True)) is None:
            raise InputError("it does not fit its text")
        return frames

    def _require_phones(self, text: str) -> None:
        pronouncer, known = self._setup.pronouncer, set(self._setup.phones.names)
        for readings in readings_of_text(pronouncer, text):
            for word in readings[0]:
                missing = [set(phones) - known for phones in pronouncer.pronunciations(word)]
                if all(missing):
                    raise InputError(f"{word!r} has phones that the model lacks: {' '.join(sorted(missing[0]))}")

    def _recognised(self, utterance: Utterance) -> Iterator[_Frames]:
        setup, decoder, rate = self._setup, self._decoder, self._setup.sample_rate
        for piece in whole_utterances(open_recording(utterance, rate, self._given_rate), rate):
            assert decoder
            paths = decoder.paths(setup.new_scorer(), piece.samples)
            words = decoder.readings(paths, 0.0, len(piece.samples) / rate)[0].words
            doubtful = [word for word in words if (word.confidence or 0) < _LEAST_CONFIDENCE]
            if len(doubtful) == len(words):
                continue
            if frames := self._labelled(piece.samples, " ".join(word.word for word in words), is_transcribed=False):
                for word in doubtful:
                    first, stop = (
                        round((time or 0) * setup.model.features.frame_rate) for time in (word.start, word.end)
                    )
                    frames.senones[first:stop] = NOWHERE
                yield frames

    def _labelled(self, samples: np.ndarray, text: str, is_transcribed: bool) -> _Frames | None:
        model, preset = self._setup.model, self._setup.preset
        example = self._labeller.example(samples, text)
        if example is None or example.fit < -preset.rejection.tolerance:
            return None
        features = adapter_for(model).fit(samples, preset.adapt).features(samples)
        labelled = np.arange(len(features)) * 100 // model.features.frame_rate  # labels come every 10 ms
        return _Frames(features, example.senones.take(labelled, mode="clip"), is_transcribed)


def _speech_seconds(model: AcousticModel, parts: Sequence[_Frames]) -> float:
    unspoken = np.append(model.phones.senones[list(model.phones.fillers)], NOWHERE)
    return sum(int(np.isin(part.senones, unspoken, invert=True).sum()) for part in parts) / model.features.frame_rate


def _adapted(
    model: AcousticModel, parts: Sequence[_Frames], transcribed: float, recognised: float
) -> tuple[Codebook, str]:
    """Return the new codebook and the name of the method that the seconds of speech allow."""

    def counts(codebook: Codebook) -> Counts:
        total = no_counts(codebook)
        for part in parts:
            add_frames(total, codebook, part.features, part.senones)
        return total

    codebook, seconds = model.codebook, transcribed + recognised
    if seconds < FULL_SECONDS:
        outcome = "the model is unchanged" if seconds < SHIFT_SECONDS else "the model's means were only shifted"
        _log.warning("%.1f s of speech is too little for MLLR, which needs %g s: %s.", seconds, FULL_SECONDS, outcome)
        return (codebook, "none") if seconds < SHIFT_SECONDS else (mllr.shifted(codebook, counts(codebook)), "shift")
    for _ in range(_ROUNDS):
        codebook = mllr.transformed(model.codebook, counts(codebook), model.phones, model.features.n_cepstra)
    return mllr.most_probable(codebook, counts(codebook)), "MLLR and MAP"


def _self_contained(setup: Setup, lm: LanguageModel) -> AcousticModel:
    """Return the model, with the dictionary and n-grams that it had to be given."""
    model = setup.model
    if setup.language == "en":
        return model
    if model.ngrams is None and lm is not None:
        model = replace(model, ngrams=lm if isinstance(lm, NGramModel) else read_ngrams(lm))
    return model if model.lexicon is not None else replace(model, lexicon=setup.pronouncer.lexicon)
