"""From the channels of a recording to the utterances of its talkers, in one pass.

Channels that carry the same talk are mixed and cost one decode. Those with a talker each stay apart. This is decided
for each half minute, so a recording may be first one and then the other.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import groupby, permutations

import numpy as np

from cortivox.frontend.crosstalk import Crosstalk
from cortivox.frontend.samples import ChannelMixer, dialogue_shares
from cortivox.frontend.segmenter import Piece, Segmenter
from cortivox.frontend.talkers import APART_DB, Pair, Sound, sounds_of

_WINDOW_SECONDS, _SHORTEST_WINDOW_SECONDS = 30, 10
_CUT_SECONDS = 0.25  # a window ends in the quietest stretch of this length, among its last seconds
_N_CUT_CHOICES = 20
_SURROUND_CHANNELS, _CENTRE, _BASS = range(6, 9), 2, 3  # in the order of WAV, FLAC and FFmpeg
_EMPTY_DB = 10.0  # the bass channel is this far below the others, in the band of speech
_MOST_TALKERS = 16
_MOST_SHARED = 0.1  # of the sound, in the first window that is split; more is one talk with noises on either side
_FADING_DB = 6.0  # a lead is forgotten by this much in each window that has two talkers of its own

Signals = dict[int, np.ndarray]  # samples of equal length, by their channel's number from 1
_Leads = dict[tuple[int, int], float]  # in decibels, of one channel over another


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
    for signals in channel_signals(blocks, sample_rate, separate):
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


def channel_signals(blocks: Iterable[np.ndarray], sample_rate: int, separate: bool) -> Iterator[Signals]:
    """Yield what to decode, stretch by stretch, and at last nothing. Comparing channels waits for 40 s."""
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
            channels, first = _joined(held), length - _N_CUT_CHOICES * step
            choices = channels[:, first:length].reshape(len(channels), _N_CUT_CHOICES, step)
            energies = np.einsum("ckt,ckt->ck", choices, choices).astype(float)
            cut = first + int(np.log(energies + 1e-20).sum(axis=0).argmin()) * step + step // 2
            yield channels[:, :cut]
            held, n_held = [channels[:, cut:].T], n_held - cut
    yield _joined(held)


def _joined(blocks: list[np.ndarray]) -> np.ndarray:
    channels = np.empty((blocks[0].shape[1], sum(map(len, blocks))), np.float32)
    return np.concatenate([block.T for block in blocks], axis=1, out=channels)


class _Router:
    """Decides, window by window, what to decode. Every signal has the gain of a mix, so that no level jumps."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._is_surround = False
        self._was_split = False
        self._leader: int | None = None  # the channel that the latest mix counted as
        self._leads: _Leads = {}

    def signals(self, channels: np.ndarray) -> Signals:
        sounds, gain = sounds_of(channels, self._rate), np.float32(1 / len(channels))
        self._is_surround = self._is_surround or _is_surround(sounds)
        if self._is_surround:
            return {1: self._mixed(channels, dialogue_shares(len(channels), _CENTRE))}
        pair = cache(partial(self._pair, sounds, dict(self._leads)))
        active = sorted((at for at, sound in enumerate(sounds) if sound.is_active), key=lambda at: -sounds[at].peak)
        groups = _groups(active, pair)
        if len(groups) > 1:
            talkers = {group[0]: sounds[group[0]] for group in groups}
            crosstalk = Crosstalk(talkers, {both: pair(*both) for both in permutations(talkers, 2)})
            self._was_split = self._was_split or crosstalk.shared_share < _MOST_SHARED
            if self._was_split:
                return {index + 1: gain * samples for index, samples in sorted(crosstalk.samples().items())}
        for rival in active:
            if self._leader is None or (
                rival != self._leader
                and self._takes_over(pair(rival, self._leader), sounds[rival], sounds[self._leader])
            ):
                self._leader = rival
        shares = gain * np.isin(range(len(channels)), active or range(len(channels)))  # steady noise stays out
        return {(self._leader or 0) + 1: self._mixed(channels, shares)}

    def _pair(self, sounds: list[Sound], earlier: _Leads, one: int, other: int) -> Pair:
        ahead, behind = sounds[one].lead_over(sounds[other]), sounds[other].lead_over(sounds[one])
        fading = _FADING_DB if ahead + behind >= APART_DB else 0
        for both, lead in ((one, other), ahead), ((other, one), behind):
            self._leads[both] = max(lead, earlier.get(both, -math.inf) - fading)
        return Pair(sounds[one], sounds[other], self._leads[one, other], self._leads[other, one])

    def _takes_over(self, pair: Pair, rival: Sound, leader: Sound) -> bool:
        """Say whether a mix now has the talker of a rival channel, and not that of its leader."""
        if not leader.is_active:
            return pair.contrast >= APART_DB or pair.contrast == -math.inf
        return self._was_split and pair.solo.sum() > rival.active.sum() / 2

    def _mixed(self, channels: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return ChannelMixer(shares, self._rate).feed(channels.T, last=True)


def _groups(channels: list[int], pair: Callable[[int, int], Pair]) -> list[list[int]]:
    """Sort channels by the talk that they carry, comparing each with the first of every group so far."""
    groups: list[list[int]] = []
    for index in channels:
        alike = (group for group in groups if not pair(group[0], index).has_two_talkers)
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
