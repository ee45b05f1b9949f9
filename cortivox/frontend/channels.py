"""From the channels of a recording to the utterances of its talkers, in one pass.

Channels that carry the same talk are mixed and cost one decode. Those with a talker each stay apart. This is decided
for each half minute, so a recording may be first one and then the other.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations, groupby

import numpy as np

from cortivox.frontend.crosstalk import without_crosstalk
from cortivox.frontend.samples import ChannelMixer, dialogue_shares
from cortivox.frontend.segmenter import Piece, Segmenter
from cortivox.frontend.talkers import APART_DB, Pair, Sound, sounds_of

_WINDOW_SECONDS, _SHORTEST_WINDOW_SECONDS = 30, 10
_CUT_SECONDS = 0.25  # a window ends in the quietest stretch of this length, among its last seconds
_N_CUT_CHOICES = 20
_SURROUND_CHANNELS, _CENTRE, _BASS = range(6, 9), 2, 3  # in the order of WAV, FLAC and FFmpeg
_EMPTY_DB = 10.0  # the bass channel is this far below the others, in the band of speech
_MOST_TALKERS = 16

Signals = dict[int, np.ndarray]  # samples of equal length, by their channel's number from 1


def channel_utterances(
    blocks: Iterable[np.ndarray], sample_rate: int, separate: bool = False
) -> Iterator[tuple[int, Piece]]:
    """Yield the whole utterances in blocks of shape (samples,) or (samples, channels), each with its channel.

    A mix counts as the channel that leads it. With `separate`, every channel is cut as it is. The utterances of one
    channel come in order.

    >>> tones = np.sin(np.arange(64000) / 3, dtype=np.float32)[:, None] * np.eye(4, 2, -1).repeat(16000, axis=0)
    >>> [channel for channel, _ in channel_utterances([tones.astype(np.float32)], 16000)]
    [1, 2]
    """
    cutters: dict[int, tuple[int, Segmenter]] = {}  # with the sample at which each began
    now = 0
    for signals in _signals(blocks, sample_rate, separate):
        for channel in sorted(cutters.keys() - signals.keys()):
            start, segmenter = cutters.pop(channel)
            yield from _placed(segmenter.finish(), start, channel)
        for channel, samples in signals.items():
            if channel not in cutters:
                cutters[channel] = now, Segmenter(sample_rate, live=False)
            start, segmenter = cutters[channel]
            yield from _placed(segmenter.feed(samples), start, channel)
        now += max(map(len, signals.values()), default=0)


def _placed(pieces: list[Piece], start: int, channel: int) -> Iterator[tuple[int, Piece]]:
    return ((channel, piece._replace(start_sample=start + piece.start_sample)) for piece in pieces)


def _signals(blocks: Iterable[np.ndarray], sample_rate: int, separate: bool) -> Iterator[Signals]:
    """Yield what there is to decode, stretch by stretch, and at last nothing."""
    for shape, alike in groupby(blocks, lambda block: block.shape[1:]):
        if separate or not shape:
            yield from (dict(enumerate(np.atleast_2d(block.T), 1)) for block in alike)
        else:
            yield from map(_Router(sample_rate).signals, _windows(alike, sample_rate))
    yield {}


def _windows(blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
    """Yield arrays of shape (channels, samples). The last is no shorter than need be."""
    held, n_held = [], 0
    length, step = _WINDOW_SECONDS * sample_rate, round(_CUT_SECONDS * sample_rate)
    for block in blocks:
        held.append(block)
        n_held += len(block)
        while n_held >= length + _SHORTEST_WINDOW_SECONDS * sample_rate:
            frames, first = np.concatenate(held), length - _N_CUT_CHOICES * step
            energies = np.square(frames[first:length]).reshape(_N_CUT_CHOICES, step, -1).sum(axis=1, dtype=float)
            cut = first + int(np.log(energies + 1e-20).sum(axis=1).argmin()) * step + step // 2
            yield np.ascontiguousarray(frames[:cut].T)
            held, n_held = [frames[cut:]], n_held - cut
    yield np.ascontiguousarray(np.concatenate(held).T)


class _Router:
    """Decides, window by window, what to decode. Every signal has the gain of a mix, so that no level jumps."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._is_surround = False
        self._leaders: list[int] = []  # the channels that were last decoded
        self._balances: dict[tuple[int, int], float] = {}  # of the pairs that have had a talker each

    def signals(self, channels: np.ndarray) -> Signals:
        sounds, gain = sounds_of(channels, self._rate), np.float32(1 / len(channels))
        self._is_surround = self._is_surround or _is_surround(sounds)
        if self._is_surround:
            return {1: self._mixed(channels, dialogue_shares(len(channels), _CENTRE))}
        active = [index for index, sound in enumerate(sounds) if sound.is_active]
        groups = _groups(sounds, active)
        self._leaders = sorted(self._leader(group, sounds) for group in groups) or self._leaders or [0]
        if len(groups) > 1:
            for one, other in combinations(self._leaders, 2):
                self._balances[one, other] = Pair(sounds[one], sounds[other]).balance
            signals = without_crosstalk([sounds[leader] for leader in self._leaders])
        elif self._balances:
            signals = [channels[leader] for leader in self._leaders]
        else:  # a channel with nothing but steady noise would only add that
            shares = gain * np.isin(range(len(channels)), active or range(len(channels)))
            return {self._leaders[0] + 1: self._mixed(channels, shares)}
        return {leader + 1: gain * samples for leader, samples in zip(self._leaders, signals, strict=True)}

    def _leader(self, group: list[int], sounds: list[Sound]) -> int:
        """Return the channel whose talker it is. Between near equals, the one that led before stays."""
        leader, *rivals = sorted(group, key=lambda index: index not in self._leaders)
        for rival in rivals:
            balance = self._balances.get((rival, leader), -self._balances.get((leader, rival), 0.0))
            margin = 0 if balance or len(group) < len(sounds) or not self._leaders else APART_DB / 2
            if Pair(sounds[rival], sounds[leader]).balance - balance > margin:
                leader = rival
        return leader

    def _mixed(self, channels: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return ChannelMixer(shares, self._rate).feed(channels.T, last=True)


def _groups(sounds: list[Sound], active: list[int]) -> list[list[int]]:
    """Sort channels by the talk that they carry, comparing each with the loudest of every group so far."""
    groups: list[list[int]] = []
    for index in sorted(active, key=lambda index: -sounds[index].peak):
        alike = (group for group in groups if not Pair(sounds[group[0]], sounds[index]).has_two_talkers)
        if home := next(alike, groups[-1] if len(groups) == _MOST_TALKERS else None):
            home.append(index)
        else:
            groups.append([index])
    return groups


def _is_surround(sounds: list[Sound]) -> bool:
    """Whether the fourth of six to eight channels holds only bass or nothing, while those around the centre play."""
    if len(sounds) not in _SURROUND_CHANNELS:
        return False
    others = min(np.median(sounds[index].levels) for index in (0, 1, 4, 5))
    return bool(sounds[_BASS].peak < others - _EMPTY_DB)
