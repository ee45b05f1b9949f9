"""Audio as an acoustic model of phones scores it: by its codebook, its quantiser or both."""

import numpy as np

from cortivox.engine.inputs.scores import ScoreSource
from cortivox.engine.inputs.sources import AudioSource
from cortivox.engine.scoring.endpointer import Endpointer
from cortivox.engine.scoring.gaussian_scorer import GaussianScorer
from cortivox.engine.scoring.quantiser_scorer import QuantiserScorer
from cortivox.engine.scoring.scorer import Scorer, ScoreSum
from cortivox.engine.scoring.speaker import Speaker
from cortivox.engine.tuning.preset import Preset
from cortivox.models.acoustic.model import AcousticModel


class SenoneSource(AudioSource):
    """The weighted sum of the scorers that a preset uses. `scores` takes such rows from elsewhere."""

    def __init__(self, model: AcousticModel, preset: Preset) -> None:
        self._model, self._preset, self.rate = model, preset, model.features.sample_rate
        phones, hop, n_frames = model.phones, model.features.hop, preset.search.frames_per_step
        self.step_seconds = n_frames * round(preset.tempo * hop) / self.rate
        is_filler = np.isin(np.arange(phones.n_senones), phones.senones[list(phones.fillers)])
        self.scores = ScoreSource(n_frames * hop / self.rate, is_filler)

    def new_scorer(self, live: bool = False, known: Speaker | None = None) -> Scorer:
        """Return a scorer, which need not fit itself to a speaker who is `known`."""
        return self._score_sum(self._new_networks(), live, known)

    def new_endpointer(self, live: bool) -> Endpointer | None:
        """Return one if the preset uses a quantiser: Gaussians take noise for speech too often."""
        if not (networks := self._new_networks()):
            return None
        return Endpointer(self._score_sum(networks, live), networks[len(networks) // 2], self.scores.is_quiet)

    def _new_networks(self) -> list[QuantiserScorer]:
        quantiser, preset = self._model.quantiser, self._preset
        if not (quantiser and preset.quantiser_weight):
            return []
        return [QuantiserScorer(quantiser, warp, preset.tempo) for warp in preset.warps]

    def _score_sum(self, networks: list[QuantiserScorer], live: bool, known: Speaker | None = None) -> Scorer:
        preset = self._preset
        streams: list[tuple[Scorer, float]] = [(one, preset.quantiser_weight / len(networks)) for one in networks]
        if preset.codebook_weight:
            gaussians = GaussianScorer(self._model, preset.search.frames_per_step, preset.adapt, live, known)
            streams.append((gaussians, preset.codebook_weight))
        return ScoreSum(*streams)
