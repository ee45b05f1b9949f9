"""Scores as a well-behaved CTC network would give them."""

import string
from itertools import product

import numpy as np

from cortivox import CTCModel
from cortivox.models.ngram.kneser_ney import kneser_ney
from cortivox.models.ngram.sentences import Sentences

LETTERS = CTCModel(["<pad>", "<s>", "<unk>", "|", "'", *string.ascii_uppercase])
PIECES = ["▁the", "at", "▁c", "▁s", "▁on", "▁m", "og", "▁d", "ll", "▁", *string.ascii_lowercase]
FILLING = ["".join(letters) for letters in product("qxzjv", repeat=3)]  # more units than look-ahead classes
VOCABULARIES = {
    "letters": LETTERS,
    "spaces, blank last and unlisted": CTCModel([" ", *string.ascii_lowercase], blank=27),
    "both cases and punctuation": CTCModel(["_", "|", ",", ".", *string.ascii_letters]),
    "SentencePiece": CTCModel(["<unk>", *FILLING, *PIECES, "<blk>"], blank=-1, frame_seconds=0.04),
    "WordPiece": CTCModel(
        ["[PAD]", "the", "##at", *string.ascii_lowercase, *("##" + letter for letter in string.ascii_lowercase)]
    ),
}
SENTENCES = ["the cat sat on the mat", "the dog sat on a log", "a cat saw the dog", "hello little cat", "all is well"]
LM = kneser_ney(Sentences.of([sentence.split() for sentence in SENTENCES * 5]), 3)


def scores_of(model, columns, lead=12.0):
    """Each label lasts two frames and is followed by a blank; five blanks lie at both ends."""
    columns = model.encode(columns) if isinstance(columns, str) else columns
    frames = [model.blank] * 5 + [frame for column in columns for frame in (column, column, model.blank)]
    frames += [model.blank] * 5
    noise = np.random.default_rng(len(frames)).uniform(-1, 1, (len(frames), len(model.vocabulary)))
    return (lead * np.eye(len(model.vocabulary))[frames] + noise).astype(np.float32)


def pause(model, seconds):
    return np.tile(scores_of(model, [])[:1], (round(seconds / model.frame_seconds), 1))


def blurred(model, text, rival, lead):
    """Scores in which `rival`, a text of the same length, is ahead of `text` by `lead` where they differ."""
    return np.maximum(scores_of(model, rival), scores_of(model, text, 12.0 - lead))
