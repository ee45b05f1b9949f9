"""What adaptation learns from: speech with a state for each frame, by its transcript, a teacher or the model itself."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np

from cortivox.engine.adaptation.labels import LabelledFrames, recognised_frames
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.parallel import ordered_map
from cortivox.engine.neural.labels import FRAME_RATE, MAX_SECONDS, Example, Labeller
from cortivox.engine.recognition.decoder import DecoderConfig, LanguageModel
from cortivox.engine.recognition.graph_decoder import GraphDecoder
from cortivox.engine.results import AnyResult
from cortivox.engine.scoring.speaker import adapter_for
from cortivox.engine.training.inputs import name_of, readings_of_text, spoken_part
from cortivox.engine.training.teacher import texts_of_cuts
from cortivox.errors import CortivoxError, InputError

Origin = Literal["transcript", "teacher", "itself"]

_NO_WORDS = "the teacher heard no words"
_MOST_HELD = 0.2  # of the speech
_HELD_PER_ROOT = 6.0  # seconds that are held aside, over the square root of all seconds: six minutes of an hour

_log = logging.getLogger(__name__)


class LabelledUtterance(NamedTuple):
    """One labelled utterance. What the model recognised by itself has only its frames."""

    origin: Origin
    frames: LabelledFrames
    example: Example | None = None
    words: Sequence[str] = ()
    samples: np.ndarray | None = None  # kept only if it is held aside

    @property
    def seconds(self) -> float:
        """How much sound it has with a text."""
        return len(self.example.senones) / FRAME_RATE if self.example else 0.0


_Work = Callable[[], list[LabelledUtterance]]


class CorpusLabeller:
    """Labels a corpus, and notes in `skipped` why an utterance gave nothing."""

    def __init__(self, backend: SenoneBackend, lm: LanguageModel, sample_rate: int | None) -> None:
        self._backend, self._lm, self._sample_rate = backend, lm, sample_rate
        self._labeller = Labeller(backend.model, backend.lang.pronouncer)
        self._decoder: GraphDecoder | None = None
        self.skipped: dict[str, str] = {}

    def labelled(
        self,
        utterances: Sequence[Utterance],
        taught: Mapping[Utterance, AnyResult],
        jobs: int,
        on_work: Callable[[float], None],
    ) -> Iterator[LabelledUtterance]:
        """Yield them in order. `taught` has the teacher's results, and `on_work` is told each further share."""
        tasks = ((n, work) for n, one in enumerate(utterances) for work in self._work_on(one, taught.get(one)))
        for number, outcomes in groupby(ordered_map(_outcome, tasks, jobs=jobs), itemgetter(0)):
            faults, is_used = [], False
            for _, outcome in outcomes:
                if isinstance(outcome, str):
                    faults.append(outcome)
                else:
                    is_used = True
                    yield from outcome
            if not is_used:
                name = name_of(utterances[number])
                self.skipped[name] = faults[0]
                _log.warning("Skipped %s: %s", name, faults[0])
            elif unfit := [fault for fault in faults if fault != _NO_WORDS]:
                _log.warning("Left out %d of the parts of %s: %s", len(unfit), name_of(utterances[number]), unfit[0])
            on_work(1 / len(utterances))

    def _work_on(self, utterance: Utterance, taught: AnyResult | None) -> Iterator[_Work]:
        """Yield at least one task. A teacher's recording may be hours long, so each of its parts is one."""
        if fault := utterance.error or (taught is not None and taught.error):
            yield partial(_refuse, fault)
        elif utterance.text is not None:
            yield partial(self._transcribed, utterance)
        elif taught is None:
            self._decoder = self._decoder or self._backend.decoder(DecoderConfig(lm=self._lm))
            yield partial(self._recognised, self._decoder, utterance)
        else:
            source = self._backend.sources(self._backend.alignment).audio
            try:
                for samples, text in texts_of_cuts(source, utterance, self._sample_rate, taught):
                    yield partial(self._with_text, "teacher", text, samples)
            except CortivoxError as error:
                yield partial(_refuse, str(error))
            yield partial(_refuse, _NO_WORDS)

    def _transcribed(self, utterance: Utterance) -> list[LabelledUtterance]:
        samples = spoken_part(utterance, self._backend.model.features.sample_rate, self._sample_rate, MAX_SECONDS)
        return self._with_text("transcript", utterance.text or "", samples)

    def _with_text(self, origin: Origin, text: str, samples: np.ndarray) -> list[LabelledUtterance]:
        model, pronouncer, preset = self._backend.model, self._backend.lang.pronouncer, self._backend.speech
        words = [word for readings in readings_of_text(pronouncer, text) for word in readings[0]]
        for word in words:
            missing = [set(phones).difference(model.phones.names) for phones in pronouncer.pronunciations(word)]
            if all(missing):
                raise InputError(f"{word!r} has phones that the model lacks: {' '.join(sorted(missing[0]))}")
        example = self._labeller.example(samples, text)
        if example is None or example.fit < -preset.rejection.tolerance:
            raise InputError("it does not fit its text")
        features = adapter_for(model).fit(samples, preset.adapt).features(samples)
        steps = np.arange(len(features)) * FRAME_RATE // model.features.frame_rate
        frames = LabelledFrames(features, example.senones.take(steps, mode="clip"))
        return [LabelledUtterance(origin, frames, example, words, samples)]

    def _recognised(self, decoder: GraphDecoder, utterance: Utterance) -> list[LabelledUtterance]:
        source, adapter, labelled = decoder.sources.audio, adapter_for(self._backend.model), []
        for cut in source.cuts(source.open(utterance, None, self._sample_rate)):
            if frames := recognised_frames(decoder, adapter.fit(cut.signal, self._backend.speech.adapt), cut.signal):
                labelled.append(LabelledUtterance("itself", frames))
        return labelled or _refuse("no words were recognised with confidence")


def _outcome(task: tuple[int, _Work]) -> tuple[int, list[LabelledUtterance] | str]:
    number, work = task
    try:
        return number, work()
    except CortivoxError as error:
        return number, str(error)


def _refuse(fault: str) -> list[LabelledUtterance]:
    raise InputError(fault)


def divided(labelled: Iterable[LabelledUtterance]) -> tuple[list[LabelledUtterance], list[LabelledUtterance]]:
    """Return the utterances to learn from, and some with a text to hold aside: a share that shrinks as they add up."""
    learned, held, seconds, held_seconds = [], [], 0.0, 0.0
    for one in labelled:
        is_due = held_seconds < _HELD_PER_ROOT * math.sqrt(seconds)  # whatever its length, which would favour the short
        seconds += one.seconds
        if is_due and 0 < one.seconds <= _MOST_HELD * seconds - held_seconds:
            held.append(one)
            held_seconds += one.seconds
        else:
            learned.append(one._replace(samples=None))
    return learned, held
