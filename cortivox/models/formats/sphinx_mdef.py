"""Sphinx's model definition, as text or binary: the phones, and the senones of each phone in context."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cortivox.errors import ModelError
from cortivox.files import decode_text, read_bytes
from cortivox.models.acoustic.phones import BEGIN, END, INSIDE, SINGLE, PhoneSet
from cortivox.models.formats.cursor import Cursor

MAX_PHONES = 255
_POSITIONS = {"i": INSIDE, "b": BEGIN, "e": END, "s": SINGLE}
_COUNT = re.compile(r"[0-9]{1,9}")
_COUNT_NAMES = {"n_base", "n_tri", "n_state_map", "n_tied_state", "n_tied_ci_state", "n_tied_tmat"}


class Definition(NamedTuple):
    """An mdef file. Its rows are the base phones and then the triphones."""

    names: tuple[str, ...]
    is_filler: np.ndarray  # (n_phones,)
    contexts: np.ndarray  # (n_triphones, 4) position, phone, left and right
    matrices: np.ndarray  # (n_rows,)
    sequences: np.ndarray  # (n_rows,) index into senones
    senones: np.ndarray  # (n_sequences, n_states)
    n_senones: int
    n_matrices: int


def read_definition(path: Path) -> Definition:
    """Read and check an mdef file."""
    data = read_bytes(path)
    byte_order = {b"BMDF": "<", b"FDMB": ">"}.get(data[:4])
    if byte_order:
        mdef = _parse_binary(Cursor(data, path, 4, byte_order))
    else:
        mdef = _parse_text(decode_text(data, path), path)
    if "SIL" not in mdef.names or not len(set(mdef.names)) == len(mdef.names) <= MAX_PHONES:
        raise ModelError(f"{path}: expected up to {MAX_PHONES} distinct phones, with SIL among them")
    for kind, values, count in [
        ("word position", mdef.contexts[:, 0], 4),
        ("phone", mdef.contexts[:, 1:], len(mdef.names)),
        ("transition matrix", mdef.matrices, mdef.n_matrices),
        ("senone sequence", mdef.sequences, len(mdef.senones)),
        ("senone", mdef.senones, mdef.n_senones),
    ]:
        if values.size and not 0 <= values.min() <= values.max() < count:
            raise ModelError(f"{path}: uses {kind} numbers {values.min()} to {values.max()}, expected 0 to {count - 1}")
    return mdef


def build_phones(mdef: Definition, transitions: np.ndarray) -> tuple[PhoneSet, np.ndarray, np.ndarray]:
    """Return the phone set with its senones renumbered, and each new senone's number in the file and its phone."""
    n_phones, n_states = len(mdef.names), mdef.senones.shape[1]
    keys = mdef.sequences[n_phones:].astype(np.int64) * mdef.n_matrices + mdef.matrices[n_phones:]
    _, distinct, hmm_of_triphone = np.unique(keys, return_index=True, return_inverse=True)
    rows = np.append(np.arange(n_phones), n_phones + distinct)
    senones = mdef.senones[mdef.sequences[rows]]

    # Senones are put in the order of the phone and state that own them, and those without an owner are dropped.
    phone_of_row = np.append(np.arange(n_phones), mdef.contexts[distinct, 1])
    owners = np.full(mdef.n_senones, -1)
    owners[senones] = phone_of_row[:, None] * n_states + np.arange(n_states)
    order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
    numbers = np.zeros(mdef.n_senones, np.int32)
    numbers[order] = np.arange(len(order))

    # As a neighbour, every noise counts as silence.
    silence = mdef.names.index("SIL")
    noises = [phone for phone in np.flatnonzero(mdef.is_filler).tolist() if phone != silence]
    neighbours = np.delete(np.arange(n_phones), noises)
    classes = np.searchsorted(neighbours, np.where(mdef.is_filler, silence, np.arange(n_phones))).astype(np.int32)
    listed = np.full((4, n_phones, n_phones, n_phones), -1, np.int32)
    listed[tuple(mdef.contexts.T)] = n_phones + hmm_of_triphone
    triphones = _back_off(listed.take(neighbours, 2).take(neighbours, 3), classes[silence])
    matrices = mdef.matrices[rows].astype(np.int32)
    phones = PhoneSet(
        mdef.names, (silence, *noises), classes, classes, triphones, numbers[senones], matrices, transitions
    )
    return phones, order, owners[order] // n_states


def _back_off(listed: np.ndarray, silence: int) -> np.ndarray:
    """Fill gaps as Sphinx does: from another position, then with silence across word edges, then without context."""
    table = listed
    for other in listed:
        table = np.where(table < 0, other, table)
    every, silent = slice(None), slice(silence, silence + 1)
    at_edges = {BEGIN: (silent, every), END: (every, silent), SINGLE: (silent, silent)}
    for position, (left, right) in at_edges.items():
        table[position] = np.where(table[position] < 0, table[position, :, left, right], table[position])
    return np.where(table < 0, np.arange(table.shape[1], dtype=np.int32)[:, None, None], table)


def _parse_binary(cursor: Cursor) -> Definition:
    cursor.require((version := cursor.integer()) == 1, f"has format version {version}, expected 1")
    cursor.counted("u1")  # a description of the format
    n_phones, n_rows, n_states, _, n_senones, n_matrices, n_sequences, _, n_nodes, _ = cursor.array("i4", 10).tolist()
    cursor.require(n_states > 0, "its phones differ in their number of states, which is not supported")
    cursor.require(0 < n_phones <= n_rows, f"damaged: {n_phones} base phones among {n_rows} phones")
    names = cursor.data[cursor.position :].split(b"\0", n_phones)[:-1]
    cursor.require(len(names) == n_phones, "cut off among the phone names")
    cursor.array("u4", (sum(map(len, names)) + n_phones + 3) // 4)
    cursor.array("u8", n_nodes)  # a search tree over the rows that follow
    rows = cursor.array([("sequence", "i4"), ("matrix", "i4"), ("context", "u1", 4)], n_rows)
    senones = cursor.counted("u2")
    cursor.require(
        senones.size == n_sequences * n_states, f"lists {senones.size} states, expected {n_sequences} x {n_states}"
    )
    return Definition(
        names=tuple(name.decode(errors="replace") for name in names),
        is_filler=rows["context"][:n_phones, 0] != 0,
        contexts=rows["context"][n_phones:],
        matrices=rows["matrix"],
        sequences=rows["sequence"],
        senones=senones.reshape(-1, n_states),
        n_senones=n_senones,
        n_matrices=n_matrices,
    )


def _parse_text(text: str, path: Path) -> Definition:
    lines = [fields for line in text.split("\n") if (fields := line.split()) and not fields[0].startswith("#")]
    counts = {line[1].lower(): int(line[0]) for line in lines[1:7] if len(line) == 2 and _COUNT.fullmatch(line[0])}
    if set(counts) != _COUNT_NAMES or lines[0] != ["0.3"]:
        raise ModelError(f"{path}: not a Sphinx model definition: expected the version 0.3 and six counts")
    n_phones, rows = counts["n_base"], lines[7:]
    if not rows or len(rows) != n_phones + counts["n_tri"]:
        raise ModelError(f"{path}: lists {len(rows)} phones, expected {n_phones + counts['n_tri']}")
    n_fields = 6 + max(counts["n_state_map"] // len(rows), 2)
    if n_fields > max(map(len, rows)):
        raise ModelError(f"{path}: n_state_map is {counts['n_state_map']}, more states than its rows list")
    phones = {row[0]: phone for phone, row in enumerate(rows[:n_phones])}
    contexts, numbers = [], np.zeros((len(rows), n_fields - 6), np.int32)
    for index, row in enumerate(rows):
        try:
            if len(row) != n_fields:
                raise ValueError
            numbers[index] = [int(field) for field in row[5:-1]]
            if index >= n_phones:
                contexts.append([_POSITIONS[row[3].lower()], *(phones[name] for name in row[:3])])
        except (KeyError, ValueError, OverflowError):
            raise ModelError(
                f"{path}: the row {' '.join(row)[:60]!r} should hold three known phones, a position, an attribute, "
                f"a matrix, {n_fields - 7} senones and N"
            ) from None
    senones, sequences = np.unique(numbers[:, 1:], axis=0, return_inverse=True)
    return Definition(
        names=tuple(row[0] for row in rows[:n_phones]),
        is_filler=np.array([row[4].lower() == "filler" for row in rows[:n_phones]]),
        contexts=np.array(contexts, np.int32).reshape(-1, 4),
        matrices=numbers[:, 0],
        sequences=sequences.ravel(),
        senones=senones,
        n_senones=counts["n_tied_state"],
        n_matrices=counts["n_tied_tmat"],
    )
