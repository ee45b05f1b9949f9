"""Audio as an acoustic model of phones scores it: by its codebook, its quantiser or both."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from cortivox.engine.batch.workspaces import Workspaces
from cortivox.engine.inputs.scores import ScoreSource
from cortivox.engine.inputs.sources import AudioSource
from cortivox.engine.scoring.endpointer import Endpointer
from cortivox.engine.scoring.gaussian_scorer import GaussianScorer
from cortivox.engine.scoring.quantiser_scorer import QuantiserScorer
from cortivox.engine.scoring.scorer import Scorer, ScoreSum, ready_rows
from cortivox.engine.scoring.speaker import Speaker
from cortivox.engine.scoring.speech import SAMPLE_RATE, Gating, SpeechGate, TappedQuantiser
from cortivox.engine.tuning.preset import Preset
from cortivox.models.acoustic.detector import builtin_detector
from cortivox.models.acoustic.model import AcousticModel


class SenoneSource(AudioSource):
    """The weighted sum of the scorers that a preset uses. `scores` takes such rows from elsewhere.

    English models at 16 kHz also get the speech detector. It reads the built-in quantiser, so any other model runs that
    one as well.
    """

    def __init__(self, model: AcousticModel, preset: Preset) -> None:
        self._model, self._preset, self.rate = model, preset, model.features.sample_rate
        phones, hop, n_frames = model.phones, model.features.hop, preset.search.frames_per_step
        self.step_seconds = n_frames * round(preset.tempo * hop) / self.rate
        is_filler = np.isin(np.arange(phones.n_senones), phones.senones[list(phones.fillers)])
        self.scores = ScoreSource(n_frames * hop / self.rate, is_filler)
        self._quantiser = quantiser = model.quantiser if preset.quantiser_weight else None
        self._detects_speech = bool(preset.detector_weight) and (model.language, self.rate) == ("en", SAMPLE_RATE)
        self._is_read = bool(self._detects_speech and quantiser and builtin_detector().reads(quantiser))

    def new_scorer(self, live: bool = False, known: Speaker | None = None) -> Scorer:
        """Return a scorer, which need not fit itself to a speaker who is `known`."""
        return self._new_scorer(live, known)[0]

    def new_endpointer(self, live: bool) -> Endpointer | None:
        """Return one if the preset uses a quantiser: Gaussians take noise for speech too often."""
        return Endpointer(*self._new_scorer(live), self.scores.is_quiet) if self._quantiser else None

    @cached_property
    def pause_scorers(self) -> Workspaces[Scorer]:
        return Workspaces(lambda: self.new_endpointer(live=False) or self.new_scorer())

    def _new_scorer(self, live: bool, known: Speaker | None = None) -> tuple[Scorer, Callable[[], np.ndarray]]:
        """Return a scorer, and what previews the rows of its middle network."""
        preset, quantiser, n_senones = self._preset, self._quantiser, self._model.phones.n_senones
        networks = [QuantiserScorer(quantiser, warp, preset.tempo) for warp in preset.warps] if quantiser else []
        middle = len(networks) // 2
        if not self._detects_speech:
            return self._sum(networks, live, known), lambda: ready_rows(networks[middle].finished_copy(), n_senones)
        if self._is_read:
            tapped = TappedQuantiser.new(quantiser, preset.warps[middle], preset.tempo)
            networks[middle] = tapped.network
        else:
            tapped = TappedQuantiser.new()
        fillers = np.flatnonzero(self.scores.is_quiet)
        gating = Gating(preset.detector_weight, preset.detector_floor, preset.detector_reach)
        gate = SpeechGate(self._sum(networks, live, known), tapped, self._is_read, fillers, gating)
        return gate, lambda: gate.preview(networks[middle], n_senones)

    def _sum(self, networks: list[QuantiserScorer], live: bool, known: Speaker | None) -> Scorer:
        preset = self._preset
        streams: list[tuple[Scorer, float]] = [(one, preset.quantiser_weight / len(networks)) for one in networks]
        if preset.codebook_weight:
            stride, beam = preset.search.frames_per_step, preset.codebook_beam if networks else None
            gaussians = GaussianScorer(self._model, stride, preset.adapt, live, known, beam)
            streams.append((gaussians, preset.codebook_weight))
        return ScoreSum(*streams)
