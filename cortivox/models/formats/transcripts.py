"""Transcripts as people write them: what is spoken, apart from speaker labels, time stamps and notes."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cortivox.errors import InputError
from cortivox.files import PathLike
from cortivox.models.formats.captions import Cue, parse_cues

_LINE_BREAK = re.compile("\r\n?|[\x85\u2028\u2029]")
_TEXTGRID = re.compile(r'\s*File type\s*=\s*"ooTextFile', re.I)
_TIER_KIND = re.compile(r"(?:^|\s*-\s*)(words?|phones?|utterances?|sentences?|text|transcript(?:ion)?)$", re.I)
_VOICE = re.compile(r"<v(?:\.[\w.-]*)? ([^<>]{1,200})>", re.I)

_CLOCK = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,:-]\d{1,3}(?![\d:]))?"
_STAMP = rf"{_CLOCK}(?: ?[-–—]{{1,2}}>? ?{_CLOCK})?"
_OPENING_STAMP = re.compile(rf"^{_STAMP}(?![^\s|])[\s|–—-]*")
_STAMPED_NAME = re.compile(rf"([^\W\d_][\w.'’ -]{{0,40}}?)\s+[(\[]?{_STAMP}[)\]]?:?")  # on a line of its own
# Parentheses also hold words that are spoken, so only these make a note.
_EVENT = (
    "laugh|chuckl|giggl|paus|silence|inaudible|unintelligible|indistinct|unclear|cross.?talk|overlap|cough|sigh|sneez"
    "|sniff|gasp|groan|cry|cries|sob|clears|breath|applause|cheer|music|noise|ring|beep|phonetic|sic|whisper|mumbl"
)
_NOTE = re.compile(
    rf"\[[^\[\]]{{0,200}}\] | <[^<>\s\d][^<>]{{0,200}}> | \{{[^{{}}]{{0,200}}\}} | \(\([^()]{{0,200}}\)\)"
    rf"| \((?:\w+\s){{0,2}}(?:{_EVENT})(?:e|es|s|\w?ed|\w?ing|ter)?\b(?:\s[\w:.]+){{0,2}}\.?\)"
    rf"| \((?-x:{_STAMP})\) | \#{_CLOCK}\# | \([.?…\s]{{0,5}}\) | \x1b\[[\d;]*m",
    re.I | re.VERBOSE,
)
_BRACKETED_LABEL = re.compile(r"\[([^\W\d_][^\[\]:]{0,40})\](?=:)")
_LABEL = re.compile(r"[\s>*_–—-]{0,8}([^\W\d_][\w.'’-]{0,30}(?: [\w.'’#-]{1,30}){0,3}?)[*\s]{0,8}[:：](?![\d/])[*\s]*")
_HEADING = re.compile(r"(?:chapter|part|book|section|step|act|scene|note|warning|example)\b", re.I)


class Line(NamedTuple):
    """What is spoken in a line of text, a subtitle cue, or an interval of a TextGrid, which alone has times."""

    text: str
    speaker: str | None = None
    start: float = 0.0
    end: float = math.inf

    @property
    def is_timed(self) -> bool:
        """Whether it is an interval."""
        return self.end < math.inf


def parse_transcript(text: str, source: PathLike = "the text") -> tuple[list[Line], list[Cue]]:
    """Return the lines of plain text, subtitles or a TextGrid, and for subtitles the cue of each line.

    >>> [line[:2] for line in parse_transcript("[00:01] Ann: Hi. [laughs]\\nBob: Hello (again).")[0]]
    [('Hi.', 'Ann'), ('Hello (again).', 'Bob')]
    """
    text = _LINE_BREAK.sub("\n", text).replace("\ufeff", "")
    if _TEXTGRID.match(text):
        return _intervals(text, source), []
    if (cues := parse_cues(text, source)) is None:
        return spoken_lines(text.split("\n")), []
    parts = iter(spoken_lines([line for cue in cues for line in cue.plain_lines()]))
    lines = []
    for cue in cues:
        own, voice = [next(parts) for _ in cue.lines], _VOICE.search("".join(cue.lines))
        speaker = voice[1].strip() if voice else own[0].speaker if own else None
        lines.append(Line(" ".join(part.text for part in own), speaker))
    return lines, cues


def is_plain(text: str, source: PathLike) -> bool:
    """Say whether a text is neither subtitles nor a TextGrid."""
    return not _TEXTGRID.match(text) and parse_cues(text, source) is None


def spoken_lines(lines: Sequence[str], *, doubt_lone_label: bool = True) -> list[Line]:
    """Take labels, stamps and notes out of some lines. A speaker goes on until the next label.

    What opens only one line may be speech, as in "10:30 suits me" or "Paris: a guide", and needs a sure shape.
    """
    lines = _without_stamps([_without_notes(line) for line in _with_plain_labels([line.strip() for line in lines])])
    labels = list(map(_label, lines))
    names = Counter(label[1] for label in labels if label)
    is_dialogue = names.total() > 1 and 3 * names.total() >= sum(map(bool, lines))
    trusts_capitals = not doubt_lone_label or any(n > 1 and not name[0].islower() for name, n in names.items())
    spoken, speaker = [], None
    for line, label in zip(lines, labels, strict=True):
        if label and (is_dialogue or _is_sure(label[1]) or (trusts_capitals and not label[1][0].islower())):
            speaker, line = label[1], line[label.end() :]
        spoken.append(Line(line, speaker))
    return spoken


def _with_plain_labels(lines: list[str]) -> list[str]:
    """Rewrite "[Ann]:" as "Ann:", and likewise headings such as "Ann  0:03" if there are several."""
    headings = [(match := _STAMPED_NAME.fullmatch(line)) and _is_name(match[1]) and f"{match[1]}:" for line in lines]
    if sum(map(bool, headings)) > 1:
        lines = [heading or line for heading, line in zip(headings, lines, strict=True)]
    return [_BRACKETED_LABEL.sub(r"\1", line, count=1) for line in lines]


def _without_stamps(lines: list[str]) -> list[str]:
    stamps = [_OPENING_STAMP.match(line) for line in lines]
    are_several = sum(map(bool, stamps)) > 1
    return [
        line[stamp.end() :] if stamp and (are_several or stamp[0].count(":") > 1) else line
        for line, stamp in zip(lines, stamps, strict=True)
    ]


def _without_notes(line: str) -> str:
    return " ".join(_NOTE.sub(" ", line).split())


def _label(line: str) -> re.Match[str] | None:
    label = _LABEL.match(line)
    return label if label and _is_name(label[1]) else None


def _is_name(name: str) -> bool:
    """Tell "Dr. Lee" and "speaker 2" from "He said" and "Chapter One"."""
    words = [word for word in name.split() if len(word) > 1 and word[0].isalpha()]
    return not _HEADING.match(name) and (len(words) < 2 or not any(word[0].islower() for word in words))


def _is_sure(name: str) -> bool:
    return name.isupper() or name[-1].isdigit()


def _intervals(text: str, source: PathLike) -> list[Line]:
    """Return the intervals of all tiers in order of time. A tier is a speaker, unless its name says what it holds."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    lines = []
    try:
        for tier in parseTextgridStr(text + "\n")["tiers"]:
            kind = _TIER_KIND.search(tier["name"])
            if tier["class"] == "IntervalTier" and not (kind and kind[1].lower().startswith("phone")):
                speaker = _TIER_KIND.sub("", tier["name"]).strip() or None
                lines += [Line(_without_notes(said), speaker, float(a), float(b)) for a, b, said in tier["entries"]]
    except (PraatioException, ValueError, IndexError, KeyError, AttributeError) as error:
        raise InputError(f"{source}: is a damaged TextGrid; open it in Praat and save it as a text file") from error
    if wrong := [line for line in lines if not 0 <= line.start <= line.end < math.inf]:
        raise InputError(f"{source}: an interval cannot run from {wrong[0].start:g} to {wrong[0].end:g} s")
    return sorted((line for line in lines if line.text), key=lambda line: line.start)
