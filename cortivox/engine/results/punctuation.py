"""What the punctuation of written words says about sentences and clauses."""

import re
from collections.abc import Sequence

from cortivox.engine.results.words import AnyWord, pause_between

_CLOSERS = "\"'”’“»«)]」』"
_SENTENCE_MARKS = tuple(".!?…。！？؟।")
_CLAUSE_MARKS = (*_SENTENCE_MARKS, *",;:—–、，；：،")
_TITLE = re.compile(r"\W*(mrs?|ms|messrs|dr|dra|prof|st|mt|sr|sra|srta|mme|mlle|hr|fr|nr|rev|gen|capt|lt|vs)\.", re.I)
_INITIALS = re.compile(r"\W*(?!I\.$)([^\W\d_]\.)+|(etc|jr|inc|ltd|bzw|usw|ca)\.")
_DAY_AND_MONTH = re.compile(r"\d\d?\. (Januar|Februar|März|April|Mai|Ju[nl]i|August|\w+ember|Oktober|Jahrhundert)\b")
_PAUSE_AFTER_INITIALS = 0.25  # seconds; with it, their full stop also ends the sentence
_WORDS_PER_MARK = 40  # written text has more marks than that; a few added words such as "Yahoo!" do not


def written(word: AnyWord) -> str:
    """Return a word as a reader sees it, on one line."""
    return " ".join((word.shown or word.word).split())


def is_title(word: AnyWord) -> bool:
    """Say whether a word is an abbreviation that leads to a name, such as "Dr."."""
    return bool(_TITLE.fullmatch(word.word))


def is_initial(word: AnyWord) -> bool:
    """Say whether a word is one capital with a full stop."""
    return len(word.word) == 2 and word.word[0].isupper() and bool(_INITIALS.fullmatch(word.word))


def ends_clause(word: AnyWord) -> bool:
    """Say whether a word ends in any punctuation that a voice would follow."""
    return written(word).rstrip(_CLOSERS).endswith(_CLAUSE_MARKS) and not is_title(word)


def ends_sentence(word: AnyWord, following: AnyWord) -> bool:
    """Say whether a sentence ends between two words.

    >>> from cortivox import Word
    >>> [ends_sentence(Word(text, 0, 1), Word("Lee", 1, 2)) for text in ("left.", "Dr.", "J.", 'why?"')]
    [True, False, False, True]
    """
    text = written(word)
    if not text.rstrip(_CLOSERS).endswith(_SENTENCE_MARKS) or is_title(word):
        return False
    goes_on = following.word[:1].islower()
    if _INITIALS.fullmatch(text):
        return not goes_on and pause_between(word, following) >= _PAUSE_AFTER_INITIALS
    if text.endswith(("...", "…", *_CLOSERS)):
        return not goes_on
    return not _DAY_AND_MONTH.match(f"{text} {following.word}")


def is_punctuated(words: Sequence[AnyWord]) -> bool:
    """Say whether words are written text, and not only what was spoken."""
    n_marks = sum(ends_clause(word) and not _INITIALS.fullmatch(word.word) for word in words)
    return n_marks * _WORDS_PER_MARK >= len(words)
