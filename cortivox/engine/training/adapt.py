"""Fitting a model to a speaker, a microphone or a kind of talk, and checking that it has become better."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

from cortivox.engine.adaptation.labels import speech_seconds
from cortivox.engine.backends.loading import Model
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.parallel import job_count, ordered_map
from cortivox.engine.inputs.sources import Cut
from cortivox.engine.neural.labels import MAX_SECONDS
from cortivox.engine.output.error_rate import ErrorCounts, count_errors, normalised_words
from cortivox.engine.recognition.decoder import DecoderConfig, LanguageModel
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.results import AnyResult
from cortivox.engine.training.adapted_parts import NETWORK_SECONDS, with_gaussians, with_network, with_topic
from cortivox.engine.training.inputs import Corpus, claimed_output, partly_transcribed, why_skipped
from cortivox.engine.training.labelling import CorpusLabeller, LabelledUtterance, Origin, divided
from cortivox.engine.training.long_recordings import in_sentences
from cortivox.engine.training.report import AdaptationReport
from cortivox.engine.training.teacher import Teacher
from cortivox.errors import InputError
from cortivox.files import PathLike
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.ngram.model import NGramModel, read_ngrams

_COSTS = {"teacher": 4.0, "labels": 1.0, "network": 6.0, "rest": 1.0}  # they only pace the progress

_log = logging.getLogger(__name__)


def adapt(
    corpus: Corpus,
    output: PathLike,
    *,
    model: AcousticModel | PathLike = "en-us",
    teacher: Model | None = None,
    dictionary: Dictionary = None,
    lm: LanguageModel = None,
    overwrite: bool = False,
    sample_rate: int | None = None,
    jobs: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> AdaptationReport:
    """Fit a model to some speech, and save the result. The less speech, the simpler the change.

    With a teacher, or a minute of transcribed speech, some is held aside. If the old model makes fewer errors there,
    it is the one that is saved.

    Args:
        corpus: as for `train`, or any recording or folder. Speech without a transcript is recognised first.
        output: the new model file.
        model: "en-us", "en-us-gaussian", a model file or a Sphinx folder.
        teacher: a better model, such as "parakeet", to transcribe what has no text. Its words join the language model.
        dictionary: pronunciations, in place of the model's. A model that has none keeps them.
        lm: the n-gram model for recognising, in place of the model's. A model that has none keeps it.
        overwrite: replace `output` if it exists.
        sample_rate: the rate of headerless 16-bit PCM.
        jobs: threads. The network learns on one.
        progress: called with the share of the work that has been done since the last call.

    Example:
        report = adapt("calls", "calls.model", teacher="parakeet")
        print(report.errors_before.rate, report.errors_after.rate)
        recognizer = Recognizer("calls.model")
    """
    utterances, jobs = partly_transcribed(corpus), job_count(jobs)
    with claimed_output(output, overwrite, utterances, corpus, model, teacher, dictionary, lm) as output:
        backend = SenoneBackend(model, dictionary)
        original = replace(_self_contained(backend, lm), name=output.stem)
        stages = _Stages(progress, teacher=teacher is not None, network=original.quantiser is not None)
        utterances = in_sentences(utterances, MAX_SECONDS, partial(backend.text_aligner, None), sample_rate, jobs)
        taught = _taught(utterances, teacher, backend.lang.language, sample_rate, jobs, stages.begin("teacher"))
        labeller = CorpusLabeller(backend, lm, sample_rate)
        learned, held = divided(labeller.labelled(utterances, taught, jobs, stages.begin("labels")))
        if not (labelled := learned + held):
            raise InputError(f"there is no usable speech to adapt to{why_skipped(labeller.skipped)}")

        has_words = original.ngrams is not None or backend.lang.language == "en"
        is_plenty = sum(one.seconds for one in labelled) >= NETWORK_SECONDS
        if not (has_words and (is_plenty or taught)):
            learned, held = labelled, []
        adapted = with_network(original, learned if is_plenty else [], stages.begin("network"))
        on_rest = stages.begin("rest")
        adapted, method = with_gaussians(adapted, learned, has_new_network=adapted is not original)
        adapted = with_topic(adapted, learned) if has_words else adapted
        before, after = (_errors(one, held, jobs) for one in (original, adapted))
        if before and after and before.errors < after.errors:
            _log.warning("The old model makes fewer errors on the speech that was held aside, so it is kept.")
            adapted, method = original, "none"
        adapted.save(output)
        on_rest(1.0)
    transcribed, by_teacher, recognised = (
        speech_seconds(original, (one.frames for one in labelled if one.origin == origin))
        for origin in get_args(Origin)
    )
    changed = _changed_parts(original, adapted)
    return AdaptationReport(
        adapted, method, transcribed, recognised, labeller.skipped, by_teacher, changed, before, after
    )


class _Stages:
    """Turns the shares of one stage after another into shares of all the work."""

    def __init__(self, progress: Callable[[float], None] | None, **is_expected: bool) -> None:
        self._progress, self._left = progress, 0.0
        self._costs = {name: cost * is_expected.get(name, True) for name, cost in _COSTS.items()}

    def begin(self, name: str) -> Callable[[float], None]:
        self._advance(self._left)  # a stage may have been passed over
        self._left = whole = self._costs[name] / sum(self._costs.values())
        return lambda share: self._advance(share * whole)

    def _advance(self, share: float) -> None:
        self._left -= share
        if self._progress and share > 0:
            self._progress(share)


def _taught(
    utterances: Sequence[Utterance],
    teacher: Model | None,
    language: str | None,
    sample_rate: int | None,
    jobs: int,
    on_work: Callable[[float], None],
) -> dict[Utterance, AnyResult]:
    """Return what a teacher hears in the utterances that have no transcript."""
    if not (textless := [utterance for utterance in utterances if utterance.text is None and not utterance.error]):
        if teacher is not None:
            _log.warning("Every recording has a transcript, so the teacher is not used.")
        return {}
    verb = "Recognising" if teacher is None else "The teacher transcribes"
    _log.info("%s %d of %d recordings, which have no transcript.", verb, len(textless), len(utterances))
    if teacher is None:
        return {}
    return dict(zip(textless, Teacher(teacher, language).transcribe(textless, sample_rate, jobs, on_work), strict=True))


def _errors(model: AcousticModel, held: Sequence[LabelledUtterance], jobs: int) -> ErrorCounts | None:
    """Return the errors that a model makes by default, or None if nothing is held aside."""
    if not held:
        return None
    backend = SenoneBackend(model)
    decoder, rate = backend.decoder(DecoderConfig()), model.features.sample_rate

    def heard(one: LabelledUtterance) -> str:
        assert one.samples is not None
        cuts = [Cut(0.0, len(one.samples) / rate, one.samples)]
        utterances = decoder.decode(decoder.sources.audio, cuts, 1, map)
        return " ".join(word.word for hypotheses in utterances for word in hypotheses[0].words)

    references = [" ".join(one.words) for one in held]
    words_of = partial(normalised_words, language=backend.lang.language or "")
    return count_errors(references, ordered_map(heard, held, jobs=jobs), words_of)


def _changed_parts(old: AcousticModel, new: AcousticModel) -> tuple[str, ...]:
    parts = {"codebook": "Gaussians", "quantiser": "network", "topic": "language model"}
    return tuple(name for field, name in parts.items() if getattr(new, field) is not getattr(old, field))


def _self_contained(backend: SenoneBackend, lm: LanguageModel) -> AcousticModel:
    """Return the model, with the dictionary and n-grams that it had to be given."""
    model = backend.model
    if backend.lang.language == "en":
        return model
    if model.ngrams is None and lm is not None:
        model = replace(model, ngrams=lm if isinstance(lm, NGramModel) else read_ngrams(lm))
    return model if model.lexicon is not None else replace(model, lexicon=backend.lang.pronouncer.lexicon)
