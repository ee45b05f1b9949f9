"""How well an n-gram model predicts a text."""

from dataclasses import dataclass

import numpy as np

from cortivox.errors import InputError
from cortivox.models.ngram.model import NO_WORD, NGramModel
from cortivox.models.ngram.sentences import END_ID, START_ID, Sentences


@dataclass(frozen=True)
class Perplexity:
    """The perplexity of a text's words and sentence ends."""

    value: float  # unknown words count as <unk>; infinite if there are any and the model has no <unk>
    without_unknown: float
    n_sentences: int
    n_words: int
    n_unknown: int


def perplexity(model: NGramModel, sentences: Sentences) -> Perplexity:
    """Score each sentence from `<s>` through `</s>`."""
    if not sentences.n_words:
        raise InputError("the text has no words to measure perplexity on")
    word_ids = model.word_ids(sentences.words)[sentences.word_ids]
    is_start = sentences.word_ids == START_ID
    log_probs = model.running_log_probs(word_ids, is_start).astype(np.float64)
    is_unknown = (word_ids == NO_WORD) & ~is_start
    with np.errstate(all="ignore"):
        value, without_unknown = (
            float(np.exp(-log_probs[scored].sum() / scored.sum())) for scored in (~is_start, ~is_start & ~is_unknown)
        )
    n_unknown = int(np.count_nonzero(is_unknown & (sentences.word_ids != END_ID)))
    return Perplexity(value, without_unknown, sentences.n_sentences, sentences.n_words, n_unknown)
