"""The backend of CTC models. Their tuning is `cortivox.engine.ctc.presets`."""

from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from cortivox.engine.backends.graph import GraphBackend
from cortivox.engine.ctc.lang import TokenLang
from cortivox.engine.ctc.presets import CTC, CTCPreset
from cortivox.engine.ctc.search import CTCSearch
from cortivox.engine.ctc.spotting import CTCKeywordSearch
from cortivox.engine.inputs.scores import ScoreSource
from cortivox.engine.inputs.sources import AudioSource, Sources
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.scoring.scorer import RowScorer, Scorer, ready_rows
from cortivox.engine.search.beam import BeamSearch
from cortivox.engine.tuning.preset import Preset
from cortivox.errors import InputError
from cortivox.models.ctc.model import BLANK_PHONE, CTCModel, Network
from cortivox.models.grammar.keywords import Keywords
from cortivox.models.scores import checked_scores
from cortivox.models.word_graph import WordGraph

if TYPE_CHECKING:  # it brings SciPy
    from cortivox.engine.alignment.text_aligner import Boundaries


class CTCBackend(GraphBackend):
    """Tokens are its phones, and its searches leave out the frames that say nothing new."""

    kind = "a CTC model"

    def __init__(self, model: CTCModel, dictionary: Dictionary = None, preset: str | Preset = "balanced") -> None:
        super().__init__(CTC, preset)
        self.model, self.lang = model, TokenLang(model, dictionary, _for_ctc(self.speech))

    def sources(self, preset: Preset) -> Sources:
        model = self.model
        quiet = [BLANK_PHONE, *map(model.phones.names.index, model.units.closer)]  # the tokens that spell nothing
        scores = ScoreSource(model.frame_seconds, np.isin(model.phone_of_token, quiet))
        return Sources(_NetworkSource(model), scores, takes_audio=model.network is not None, guesses_scores=True)

    def boundaries(self) -> "Boundaries":
        from cortivox.engine.ctc.alignment import TokenBoundaries

        return TokenBoundaries(self.model)

    def new_search(self, preset: Preset, graph: WordGraph) -> CTCSearch:
        preset, new_search = _for_ctc(preset), partial(BeamSearch, graph, self.acoustics(preset.search))
        wider = cache(partial(new_search, preset.second_search)) if preset.second_search else None
        return CTCSearch(new_search(preset.search), self.model, preset.sure_margin, wider)

    def new_keyword_search(self, keywords: Keywords, step_seconds: float) -> CTCKeywordSearch:
        return CTCKeywordSearch(self._keyword_search(keywords, step_seconds), keywords.phrases, self.model)


def _for_ctc(preset: Preset) -> CTCPreset:
    return preset if isinstance(preset, CTCPreset) else CTCPreset(**vars(preset))


class _NetworkSource(AudioSource):
    def __init__(self, model: CTCModel) -> None:
        self._model, self.rate, self.step_seconds = model, model.sample_rate, model.frame_seconds

    def new_scorer(self, live: bool = False) -> Scorer:
        if self._model.network is None:
            raise InputError("the CTC model has no network and so takes scores, not audio")
        return _NetworkScorer(self._model.network, len(self._model.vocabulary), self.step_seconds)

    def scored(self, scorer: Scorer, signal: np.ndarray) -> tuple[Scorer, np.ndarray]:
        """Run the network once, and go on with its scores."""
        super().scored(scorer, signal)
        return super().scored(RowScorer(self.step_seconds), ready_rows(scorer, len(self._model.vocabulary)))


class _NetworkScorer(RowScorer):
    """Keeps an utterance's samples until its end, since a network may listen to all of them at once."""

    def __init__(self, network: Network, n_tokens: int, step_seconds: float) -> None:
        self._network, self._n_tokens = network, n_tokens
        super().__init__(step_seconds)

    def start(self) -> None:
        super().start()
        self._samples: list[np.ndarray] = []

    def feed(self, samples: np.ndarray, final: bool) -> None:
        self._samples.append(samples)
        if final:
            super().feed(checked_scores(self._network(np.concatenate(self._samples)), self._n_tokens), final)
