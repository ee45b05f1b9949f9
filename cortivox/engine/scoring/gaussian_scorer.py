"""Senone scores from a model's Gaussian codebook, for whole utterances and for live sound."""

import numpy as np

from cortivox.engine.scoring.speaker import Speaker, adapter_for
from cortivox.frontend.deltas import DeltaStream
from cortivox.frontend.features import FeatureStream
from cortivox.models.acoustic.model import AcousticModel

MEMORY_SECONDS = 12.0  # how much recent sound a live scorer fits its speaker to
FIRST_FIT_SECONDS = 1.0  # how much it needs before it can score at all
_LONGEST_WAIT_SECONDS = 4.0  # between fits


class GaussianScorer:
    """A `Scorer` that scores every `stride`th frame, after adapting to the speaker if `adapt`.

    By default it waits for the end of each utterance, fits itself to all of it and carries nothing over. If `live`, it
    scores samples as they come. It then fits itself to the last seconds that it heard, earlier utterances included:
    after the first second, whenever it has heard half as much again, and later every few seconds. It fits nothing
    to a speaker who is `known`. With a `beam`, it adds to other scores only where those are within it of their best.
    """

    def __init__(
        self,
        model: AcousticModel,
        stride: int = 1,
        adapt: bool = True,
        live: bool = False,
        known: Speaker | None = None,
        beam: float | None = None,
    ) -> None:
        self._beam = beam
        self._settings, self._scale, self._adapter = model.features, model.scale, adapter_for(model)
        self._stride, self._adapt, self._live, self._known = stride, adapt, live, known
        self.speaker: Speaker | None = None
        self._earlier = np.zeros(0, np.float32)
        self._chunks: list[np.ndarray] = []
        self._n_heard, self._next_fit = 0, self._samples_in(FIRST_FIT_SECONDS)
        self.start()

    @property
    def step_seconds(self) -> float:
        """The time between rows."""
        return self._stride * self._settings.hop / self._settings.sample_rate

    @property
    def ready(self) -> int:
        """How many rows `fill` can give now."""
        return sum(len(features) for _, features in self._waiting)

    def start(self) -> None:
        """Begin an utterance, dropping the rows left of the last one."""
        if self._live:
            self._earlier = self._recent_samples()
        self._chunks, self._n_frames = [], 0
        self._stream: FeatureStream | None = None
        self._waiting: list[tuple[Speaker, np.ndarray]] = []

    def feed(self, samples: np.ndarray, final: bool) -> None:
        """Take the next mono float32 samples, at the model's rate and in -1..1. `final` ends the utterance."""
        while self._live and len(samples) >= (due := self._next_fit - self._n_heard):
            self._hear(samples[:due], final=False)
            self._fit(self._recent_samples())
            self._next_fit += min(self._n_heard // 2, self._samples_in(_LONGEST_WAIT_SECONDS))
            samples = samples[due:]
        if final and not (self._live or self._known):  # fitting makes the cepstra anyway
            whole = np.concatenate([*self._chunks, samples], dtype=np.float32)
            self.speaker, cepstra = self._adapter.fit_with_cepstra(whole, self._adapt)
            return self._queue(self.speaker, DeltaStream(self._settings).feed(cepstra, final=True))
        if final and (not self._live or self._n_heard < self._samples_in(FIRST_FIT_SECONDS)):
            self._fit(np.concatenate([self._earlier, *self._chunks, samples], dtype=np.float32))
        self._hear(samples, final)

    def fill(self, rows: np.ndarray, weight: float, add: bool) -> None:
        """Write `weight` times the next rows of scores into `rows`, or add them to what it holds."""
        while len(rows):
            speaker, features = self._waiting.pop(0)
            count = min(len(rows), len(features))
            given = features[:count], rows[:count], weight * self._scale * speaker.band.sharpness
            if add and self._beam:
                speaker.codebook.refine(*given, self._beam)
            else:
                speaker.codebook.fill(*given, add)
            if count < len(features):
                self._waiting.insert(0, (speaker, features[count:]))
            rows = rows[count:]

    def _fit(self, samples: np.ndarray) -> None:
        self.speaker, self._stream = self._known or self._adapter.fit(samples, self._adapt), None

    def _hear(self, samples: np.ndarray, final: bool) -> None:
        self._chunks.append(samples := np.array(samples, np.float32))
        self._n_heard += len(samples)
        if self.speaker is None or not (self._live or final):
            return
        if self._stream is None:  # start over, so that noise tracks and deltas suit the new fit
            self._stream = FeatureStream(self._settings, self.speaker.normalisation)
            features = self._stream.feed(np.concatenate(self._chunks), final)[self._n_frames :]
        else:
            features = self._stream.feed(samples, final)
        self._queue(self.speaker, features)

    def _queue(self, speaker: Speaker, features: np.ndarray) -> None:
        if len(scored := features[-self._n_frames % self._stride :: self._stride]):
            scored = speaker.adapted(scored)
            if self._waiting and self._waiting[-1][0] is speaker:  # a few frames cost as much as a whole block
                scored = np.concatenate([self._waiting.pop()[1], scored])
            self._waiting.append((speaker, scored))
        self._n_frames += len(features)

    def _recent_samples(self) -> np.ndarray:
        return np.concatenate([self._earlier, *self._chunks])[-self._samples_in(MEMORY_SECONDS) :]

    def _samples_in(self, seconds: float) -> int:
        return round(seconds * self._settings.sample_rate)
