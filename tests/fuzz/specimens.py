"""Tiny sound files of every format that we parse ourselves, so that most damage lands on something that matters."""

import struct

import numpy as np

PHONES = ["+NSN+", "AA", "N", "OW", "SIL"]
TRIPHONES = [(1, 2, 4, 3), (2, 3, 2, 4), (1, 1, 4, 2)]  # position, phone, left and right
N_ROWS, N_GAUSSIANS = len(PHONES) + len(TRIPHONES), 5
OWNERS = [*range(len(PHONES)), *(phone for _, phone, _, _ in TRIPHONES)]

DICTIONARY = b";; words\nno N OW\non AA N\non(2) OW N\noh 0.5 OW # comment\nnon N AA N\n"
ARPA = (
    b"\\data\\\nngram 1=5\nngram 2=3\nngram 3=1\n\n\\1-grams:\n-99 <s> -0.5\n-0.7 </s>\n-0.4 no -0.25\n-0.6 on -0.1\n"
    b"-1.5 oh\n\n\\2-grams:\n-0.1 <s> no -0.2\n-0.2 no </s>\n-0.3 no on 0.1\n\n\\3-grams:\n-0.1 <s> no on\n\n\\end\\\n"
)
JSGF = (
    b"#JSGF V1.0 UTF-8 en;\ngrammar a.b;\n// comment\npublic <top> = /2/ <word>+ {tag} [oh] | /0.5/ (no | <tail>)*;\n"
    b'<word> = "oh no" | on | <NULL>; /* more */\n<tail> = non [<b.tail>] | <VOID>;\n'
)
FSG = (
    b"FSG_BEGIN a\nNUM_STATES 4\nSTART_STATE 0\nFINAL_STATE 3\nTRANSITION 0 1 0.5 no\nT 0 1 0.5\nT 1 2 1.0 on(2)\n"
    b"T 2 0 0.1 <sil>\nT 2 3 0.9 oh # comment\nFSG_END\n"
)
PHRASES = b"# comment\nOh, no!\nno-no on\n\nnon\n"
WORD_LIST = b"word\tpronunciation\tboost\nOno\tOW N OW\t2.5\nAnna AA N AA 3\nOh No | 10\nnono, N OW N OW\n"
KALDI = {
    "wav.scp": b"a a.wav\nb ./a.wav\n",
    "segments": b"a1 a 0.0 0.5\nb1 b 0.25 -1\n",
    "text": b"a1 oh no\nb1 on\n",
    "utt2spk": b"a1 x\nb1 y\n",
}


def sphinx_files():
    """Return a phonetically tied model. `text_mdef` and `mixture_weights` can stand in for `mdef` and `sendump`."""
    rng, shape = np.random.default_rng(0), (len(PHONES), 3, N_GAUSSIANS, 13, 13, 13)
    size = len(PHONES) * N_GAUSSIANS * 39
    codes = rng.integers(60, size=3 * N_GAUSSIANS * 3 * N_ROWS, dtype=np.uint8).tobytes()
    notes = b"".join(_counted(note + b"\0") for note in (b"cluster_count 0", b"feature_count 3"))
    return {
        "feat.params": b"-samprate 16000\n-frate 100\n-wlen 0.025625\n-nfft 512\n-alpha 0.97\n-lowerf 130\n"
        b"-upperf 6800\n-nfilt 25\n-transform dct\n-lifter 22\n-svspec 0-12/13-25/26-38\n-cmn batch\n-varnorm no\n",
        "mdef": _binary_mdef(),
        "text_mdef": _text_mdef(),
        "means": _s3(shape, rng.normal(0, 5, size)),
        "variances": _s3(shape, rng.uniform(20, 200, size)),
        "transition_matrices": _s3((len(PHONES), 3, 4), np.tile(np.eye(3, 4) + np.eye(3, 4, 1), (len(PHONES), 1))),
        "sendump": notes + struct.pack("<3i", 0, N_GAUSSIANS, 3 * N_ROWS) + codes,
        "mixture_weights": _s3((3 * N_ROWS, 3, N_GAUSSIANS), rng.random(len(codes))),
    }


def dmp():
    header = struct.pack("<i17s i2s 3i", 17, b"Darpa Trigram LM", 2, b"x", 2, 1, 1)
    unigrams = struct.pack("<" + "iffi" * 3, 0, -0.5, -0.25, 0, 0, -0.75, 0, 1, 0, 0, 0, 1)
    longer = struct.pack("<8H 2H if if if ii", 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, -0.125, 1, -1, 1, -2, 1, 0)
    return header + unigrams + longer + _counted(b"no\0on\0")


def trie():
    header = b"Trie Language Model" + struct.pack("<B2Ii", 2, 2, 1, 1) + np.full(1 << 16, -2e3, "<f4").tobytes()
    unigrams = struct.pack("<" + "ffI" * 3, -7e3, -1e3, 0, -7e3, 0, 1, 0, 0, 1)
    return header + unigrams + (1).to_bytes(13, "little") + _counted(b"no\0on\0")


def _counted(data):
    return struct.pack("<i", len(data)) + data


def _s3(shape, values):
    numbers = struct.pack(f"<{len(shape) + 2}i", 0x11223344, *shape, values.size)
    return b"s3\n \nendhdr\n" + numbers + values.astype("<f4").tobytes()


def _binary_mdef():
    counts = struct.pack("<10i", len(PHONES), N_ROWS, 3, 3 * len(PHONES), 3 * N_ROWS, len(PHONES), N_ROWS, 3, 0, 4)
    contexts = [(name in ("SIL", "+NSN+"), 0, 0, 0) for name in PHONES] + TRIPHONES
    rows = b"".join(struct.pack("<2i4B", row, OWNERS[row], *contexts[row]) for row in range(N_ROWS))
    senones = struct.pack(f"<i{3 * N_ROWS}H", 3 * N_ROWS, *range(3 * N_ROWS))
    return b"BMDF\1\0\0\0" + _counted(b"") + counts + "\0".join(PHONES).encode().ljust(20, b"\0") + rows + senones


def _text_mdef():
    counts = {
        "base": 5,
        "tri": 3,
        "state_map": 4 * N_ROWS,
        "tied_state": 3 * N_ROWS,
        "tied_ci_state": 15,
        "tied_tmat": 5,
    }
    heads = [f"{name} - - - {'filler' if name in ('SIL', '+NSN+') else 'n/a'}" for name in PHONES]
    heads += [f"{' '.join(PHONES[phone] for phone in phones)} {'ibes'[place]} n/a" for place, *phones in TRIPHONES]
    rows = [f"{head} {OWNERS[row]} {3 * row} {3 * row + 1} {3 * row + 2} N" for row, head in enumerate(heads)]
    return "\n".join(["0.3", *(f"{count} n_{name}" for name, count in counts.items()), *rows]).encode()
