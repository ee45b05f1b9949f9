"""The search of free speech in a CTC network's rows: Python owns its buffers, and reads the words off its trail."""

import math
from typing import NamedTuple

import numpy as np

from cortivox.engine.scoring.scorer import Scorer, ready_rows
from cortivox.engine.search.paths import Path, Span
from cortivox.engine.search.settings import SearchSettings
from cortivox.kernels.search.ctc_prefixes import NO_TOKEN, PREFIX, SPELLED, UNIT, Lexis, Prefixes, advance, finish
from cortivox.kernels.search.layout import NO_WORD, ROOT
from cortivox.models.ctc.model import BLANK_PHONE, CTCModel
from cortivox.models.ctc.units import DELIMITER, OPENER
from cortivox.models.word_graph import WordGraph

_MOST_TOKENS = 16  # of one row, so that scores which say nothing do not take long
_RIVALS_BEAM, _RIVALS_TOKEN_BEAM = 25.0, 14.0  # clear speech has no close rivals
_RIVALS_PER_READING, _MOST_RIVALS = 3, 256


class SpellingCosts(NamedTuple):
    """What a word outside the language model pays, in that model's nats."""

    word: float
    letter: float
    added: float = 0.0  # what an added word gains, beyond its probability


class PrefixSearch:
    """One thread's search through an n-gram model's graph. Tokens that trail a row's best by `token_beam` are cut."""

    def __init__(
        self,
        graph: WordGraph,
        model: CTCModel,
        settings: SearchSettings,
        costs: SpellingCosts,
        token_beam: float,
        n_added: int,
    ) -> None:
        self._settings, self._costs, self._token_beam, self._n_added = settings, costs, token_beam, n_added
        self._texts = [name.removeprefix(OPENER).removesuffix(DELIMITER) for name in model.phones.names]
        self._units, self._opens_words = _units(model, self._texts), bool(model.units.opener)
        self.use(graph)

    def use(self, graph: WordGraph) -> None:
        """Search another graph, whose last words are the added ones, and begin an utterance."""
        settings, costs = self._settings, self._costs
        favours = np.float32(costs.added) * (graph.word_ids >= len(graph.words) - self._n_added)
        weights = map(float, (settings.language_weight, settings.word_penalty, -costs.word, -costs.letter))
        self._graph = graph
        self._lexis = Lexis(graph.kernel, favours, _commonest_ahead(graph, favours), self._units, *weights)
        self.start()

    def start(self) -> None:
        """Begin an utterance."""
        self._prefixes = self._new_prefixes(self._settings.max_active, self._settings.beam, self._token_beam, False)
        self._blocks: list[np.ndarray] = []
        self._doubts = np.zeros(1)  # summed over the rows before each

    def advance(self, scorer: Scorer) -> None:
        """Take every row that the scorer has ready."""
        rows = np.ascontiguousarray(ready_rows(scorer, len(self._texts)))
        self._prefixes, doubts = self._searched(self._prefixes, rows, len(self._doubts) - 1)
        self._doubts = np.append(self._doubts, np.append(self._doubts[-1], doubts).cumsum()[1:])
        self._blocks.append(rows)

    def partial(self) -> list[Span]:
        """Return the finished words of the best path so far."""
        return self._paths(self._prefixes, 1)[0].spans

    def finish(self, n_best: int = 1) -> list[Path]:
        """End the utterance. Return at least one path and at most `n_best`, best first."""
        finish(self._lexis, self._prefixes, len(self._doubts) - 1)
        (best,) = self._paths(self._prefixes, 1)
        if n_best == 1:
            return [best]
        width = min(self._settings.max_active + _RIVALS_PER_READING * n_best, _MOST_RIVALS)
        rivals = self._new_prefixes(width, _RIVALS_BEAM, _RIVALS_TOKEN_BEAM, True)
        rivals, doubts = self._searched(rivals, np.concatenate(self._blocks), 0)
        finish(self._lexis, rivals, len(doubts))
        return [best, *(path._replace(score=min(path.score, best.score)) for path in self._paths(rivals, n_best))]

    def _new_prefixes(self, width: int, beam: float, token_beam: float, keeps_rivals: bool) -> Prefixes:
        old, new, drafts, trail = (np.zeros(size, PREFIX) for size in (width, width, 2, width))
        old[0] = (0, 0, 0, 0, 0, self._graph.start, ROOT, 0, BLANK_PHONE, NO_TOKEN, NO_WORD, NO_TOKEN)
        counts, likely = np.array([1, 0, 0], np.int64), np.zeros(_MOST_TOKENS, np.int64)
        return Prefixes(old, new, drafts, trail, counts, likely, float(beam), float(token_beam), keeps_rivals)

    def _searched(self, prefixes: Prefixes, rows: np.ndarray, first_row: int) -> tuple[Prefixes, np.ndarray]:
        used, doubts = prefixes.counts[2], np.empty(len(rows))
        if len(prefixes.trail) < (needed := used + (len(rows) + 1) * len(prefixes.old)):
            trail = np.empty(used + needed, PREFIX)
            trail[:used] = prefixes.trail[:used]
            prefixes = prefixes._replace(trail=trail)
        advance(self._lexis, prefixes, rows, first_row, doubts)
        return prefixes, doubts

    def _paths(self, prefixes: Prefixes, count: int) -> list[Path]:
        ends, previous = prefixes.old[: prefixes.counts[0]], prefixes.trail["previous"]
        paths = []
        for end in ends[np.argsort(-ends["score"], kind="stable")[:count]]:
            way = [int(end["previous"])]
            while way[-1] != NO_TOKEN:
                way.append(previous.item(way[-1]))
            paths.append(Path(self._spans(prefixes.trail[way[-2::-1]]), float(end["score"]), True))
        return paths

    def _spans(self, tokens: np.ndarray) -> list[Span]:
        """Return a path's words. Each lasts until the token that finishes it, and bears the doubt until then."""
        phones, rows, words = (tokens[field].tolist() for field in ("phone", "row", "word"))
        spans, first, n_rows, acoustic = [], 0, 0, 0.0
        for last in (place for place, word in enumerate(words) if word != NO_WORD):
            token, takes_last = tokens[last], not self._opens_words and phones[last] != BLANK_PHONE
            stop, end = last + takes_last, rows[last] + takes_last
            first = next(place for place in range(first, stop) if self._texts[phones[place]])
            units = tuple(phones[first:stop])
            spelled = words[last] == SPELLED
            text = "".join(self._texts[unit] for unit in units) if spelled else self._graph.spoken(words[last])[0]
            trailing = float(token["acoustic"]) - acoustic
            posterior = math.exp(trailing - self._doubts[end] + self._doubts[n_rows])
            history, language = int(token["history"]), float(token["language"])
            spans.append(Span(text, units, rows[first], end, history, posterior, trailing, language))
            first, n_rows, acoustic = stop, end, acoustic + trailing
        return spans


def _units(model: CTCModel, texts: list[str]) -> np.ndarray:
    """Where nothing marks the edges of words, any unit may end one."""
    units = np.zeros(len(texts), UNIT)
    units["letters"] = list(map(len, texts))
    units["opens"] = [name.startswith(OPENER) for name in model.phones.names]
    units["closes"] = [name == DELIMITER for name in model.phones.names]
    units["may_close"] = units["closes"] | (not (model.units.opener or model.units.closer))
    return units


def _commonest_ahead(graph: WordGraph, favours: np.ndarray) -> np.ndarray:
    kernel, unigrams = graph.kernel, np.full(len(graph.word_ids) + 1, -np.inf, np.float32)
    entries = slice(*kernel.histories[["first", "stop"]][0].item())
    unigrams[kernel.pronunciations[entries]] = kernel.log_probs[entries]
    unigrams[:-1] += favours
    return np.maximum.reduceat(unigrams, np.stack([kernel.nodes["first"], kernel.nodes["stop"]], 1).ravel())[::2].copy()
