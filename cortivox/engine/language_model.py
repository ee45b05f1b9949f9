"""Building n-gram models from ordinary text, and testing them on it."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain

from cortivox.errors import InputError
from cortivox.files import PathLike, decode_text
from cortivox.models.builtin import builtin_dictionary_path, builtin_lm_path
from cortivox.models.formats.compressed import read_unpacked
from cortivox.models.formats.transcripts import is_plain, parse_transcript
from cortivox.models.ngram.kneser_ney import check_order, kneser_ney
from cortivox.models.ngram.mixture import check_weight, mix_ngrams
from cortivox.models.ngram.model import NGramModel, read_ngrams
from cortivox.models.ngram.perplexity import Perplexity, perplexity
from cortivox.models.ngram.sentences import Sentences
from cortivox.models.words.lexicon import read_lexicon
from cortivox.models.words.text import TextReader

TextFiles = PathLike | Iterable[PathLike]

_BLOCK_CHARACTERS = 1 << 24


def build_lm(
    text_files: TextFiles,
    *,
    order: int = 3,
    language: str | None = "en",
    dictionary: PathLike | None = None,
    mix: float | None = None,
) -> NGramModel:
    """Estimate a Kneser-Ney model from text files, plain or gzipped.

    The text is first read aloud as `language` has it ("$5" becomes "five dollars"), in the spellings of
    `dictionary`, which for English defaults to the built-in one. With `mix`, the result is that share of
    the text's model and the rest of the built-in English one::

        build_lm("manuals.txt", mix=0.3).write_arpa("manuals.arpa")
    """
    check_order(order)
    if mix is not None:
        check_weight(mix)
    model = kneser_ney(read_sentences(text_files, language, dictionary), order)
    return model if mix is None else mix_ngrams(model, read_ngrams(builtin_lm_path()), mix)


def measure_perplexity(
    model: NGramModel, text_files: TextFiles, *, language: str | None = "en", dictionary: PathLike | None = None
) -> Perplexity:
    """Return the perplexity of text files, read as `build_lm` reads them."""
    return perplexity(model, read_sentences(text_files, language, dictionary))


def read_sentences(text_files: TextFiles, language: str | None = "en", dictionary: PathLike | None = None) -> Sentences:
    """Return the words that text files say, sentence by sentence."""
    paths = [text_files] if isinstance(text_files, str | os.PathLike) else list(text_files)
    if dictionary is None and TextReader(language=language).is_english:
        dictionary = builtin_dictionary_path()
    reader = TextReader(None if dictionary is None else frozenset(read_lexicon(dictionary)), language)
    sentences = Sentences.of(chain.from_iterable(map(reader.sentences, _blocks(paths))))
    if not sentences.n_words:
        raise InputError(f"{paths[0]}: the text has no words" if len(paths) == 1 else "the text files have no words")
    return sentences


def _blocks(paths: list[PathLike]) -> Iterator[str]:
    """Yield the lines of all files in large blocks, since the reader remembers the tokens of one block at a time."""
    lines: list[str] = []
    size = 0
    for line in chain.from_iterable(map(_read_lines, paths)):
        lines.append(line)
        size += len(line)
        if size >= _BLOCK_CHARACTERS:
            yield "\n".join(lines)
            lines, size = [], 0
    yield "\n".join(lines)


def _read_lines(path: PathLike) -> list[str]:
    text = decode_text(read_unpacked(path), path)
    if "\0" in text:
        raise InputError(f"{path}: not a text file")
    return text.split("\n") if is_plain(text, path) else [line.text for line in parse_transcript(text, path)[0]]
