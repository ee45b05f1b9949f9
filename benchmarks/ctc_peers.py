"""pyctcdecode and flashlight on saved scores. It imports nothing of Cortivox, so it runs in their own environment.

Reads one JSON request from standard input, and prints the texts and CPU seconds of each of its settings as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Decode = Callable[[np.ndarray], str]


def pyctcdecode(tokens: list[str], arpa: str, words: list[str]) -> Callable[..., Decode]:
    """Return a function from settings to a decoder."""
    from pyctcdecode import build_ctcdecoder

    decoder = build_ctcdecoder(tokens, arpa, unigrams=words)

    def with_settings(alpha: float, beta: float, **beams: float) -> Decode:
        decoder.reset_params(alpha=float(alpha), beta=float(beta))
        return lambda scores: decoder.decode(scores, **beams)

    return with_settings


def flashlight(tokens: list[str], arpa: str, words: list[str]) -> Callable[..., Decode]:
    """Return a function from settings to a lexicon decoder, set up as torchaudio does."""
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    words = [word for word in words if set(word) <= set(tokens)] + ["<unk>"]
    blank, delimiter, lm = tokens.index("<pad>"), tokens.index("|"), KenLM(arpa, Dictionary(words))
    trie, start = fl.Trie(len(tokens), delimiter), lm.start(False)
    for number, word in enumerate(words[:-1]):
        trie.insert([*map(tokens.index, word), delimiter], number, lm.score(start, number)[1])
    trie.smear(fl.SmearingMode.MAX)
    last_row = np.where(np.isin(np.arange(len(tokens)), [blank, delimiter]), 0, -30)  # lets the last word end

    def with_settings(lm_weight: float, word_score: float, beam: int, token_beam: int, threshold: float) -> Decode:
        costs = (lm_weight, word_score, -np.inf, 0.0)
        options = fl.LexiconDecoderOptions(beam, token_beam, threshold, *costs, False, fl.CriterionType.CTC)
        decoder = fl.LexiconDecoder(options, trie, lm, delimiter, blank, len(words) - 1, [], False)

        def decode(scores: np.ndarray) -> str:
            rows = np.vstack([scores, last_row]).astype(np.float32)
            found = decoder.decode(rows.ctypes.data, *rows.shape)
            return " ".join(words[word] for word in found[0].words if word >= 0) if found else ""

        return decode

    return with_settings


def run(peer: str, scores: list[str], settings: list[dict[str, Any]], **model: Any) -> list[tuple[list[str], float]]:
    """Decode the scores with each of the settings. Loading and one first utterance are not timed."""
    with_settings = {"pyctcdecode": pyctcdecode, "flashlight": flashlight}[peer](**model)
    utterances, outcomes = [np.load(path) for path in scores], []
    for setting in settings:
        decode = with_settings(**setting)
        decode(utterances[0])
        start = time.process_time()
        texts = [decode(rows) for rows in utterances]
        outcomes.append((texts, time.process_time() - start))
    return outcomes


if __name__ == "__main__":
    json.dump(run(**json.load(sys.stdin)), sys.stdout)
