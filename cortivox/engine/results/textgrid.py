"""Writing a result as a TextGrid for Praat."""

from collections import defaultdict
from collections.abc import Iterable

from cortivox.engine.results.record import AnyRecord
from cortivox.engine.results.words import AnyWord

_SHORTEST_INTERVAL = 0.001
_SLIGHT_OVERLAP = 0.02  # seconds; about a step of the search, which a shared edge absorbs

_Interval = tuple[float, float, str]


def textgrid(result: AnyRecord) -> str:
    """Return a tier of words, and one of phones if there are any, for each speaker or channel.

    The tiers are named as the Montreal Forced Aligner's are: "words", or "Anna - words". Words that overlap, as
    keywords may, go to further tiers, from "words 2" on.
    """
    from praatio.utilities.textgrid_io import getTextgridAsStr

    start, end = result.offset, result.offset + max(result.duration, _SHORTEST_INTERVAL)
    tiers = [
        {"class": "IntervalTier", "name": name, "xmin": start, "xmax": end, "entries": _tiling(entries, start, end)}
        for owned, labels in _labels(result).items()
        for number, entries in enumerate(_layers(labels), 1)
        for name in [owned if number == 1 else f"{owned} {number}"]
    ]
    return getTextgridAsStr({"xmin": start, "xmax": end, "tiers": tiers}, "long_textgrid", includeBlankSpaces=False)


def _labels(result: AnyRecord) -> dict[str, list[_Interval]]:
    labels: dict[str, list[_Interval]] = defaultdict(list)
    for word in sorted(result.words, key=lambda word: 0 if word.speaker else word.channel or 0):
        owner = _owner(word)
        labels[f"{owner}words"] += [] if word.start is None or word.end is None else [(word.start, word.end, word.word)]
        if word.phones is not None:
            labels[f"{owner}phones"] += [(phone.start, phone.end, phone.phone) for phone in word.phones]
    return labels or {"words": []}


def _owner(word: AnyWord) -> str:
    if word.speaker:
        return f"{' '.join(word.speaker.split())} - "
    return f"channel {word.channel} - " if word.channel else ""


def _layers(labels: list[_Interval]) -> list[list[_Interval]]:
    """Put each label into the first layer that has room for it."""
    layers: list[list[_Interval]] = [[]]
    for label in sorted(labels, key=lambda interval: interval[0]):
        if layers[-1]:
            layers.append([])
        next(layer for layer in layers if not layer or layer[-1][1] <= label[0] + _SLIGHT_OVERLAP).append(label)
    return [layer for layer in layers if layer] or [[]]


def _tiling(labels: Iterable[_Interval], start: float, end: float) -> list[_Interval]:
    """Cover the time from `start` to `end` exactly, as Praat demands, with intervals that each have some length."""
    intervals = []
    covered, latest = start, end - _SHORTEST_INTERVAL  # no interval may begin after `latest`
    for first, last, label in labels:
        first = round(float(first), 4)
        if min(first, covered) >= latest:
            break
        first = min(first, latest)
        if first - covered >= _SHORTEST_INTERVAL:
            intervals.append((covered, first, ""))
            covered = first
        last = round(max(float(last), covered + _SHORTEST_INTERVAL), 4)
        last = end if last > latest else last
        if last > covered:
            intervals.append((covered, last, label))
            covered = last
    return [*intervals, (covered, end, "")] if covered < end else intervals
