"""Ways to damage a file. Each takes the content and a `random.Random`, and returns other content."""

import json
import re
import struct

import numpy as np
from safetensors.numpy import load, save

INTEGERS = [0, 1, 2, 3, 5, 16, 255, 256, 2**15, 2**16 - 1, 2**24, 10**9, 2**31 - 1, -1, -(2**31)]
FLOATS = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    1e-45,
    1e-30,
    1e-9,
    90.0,
    400.0,
    9e3,
    9e5,
    -9e5,
    1e19,
    3e38,
    -3e38,
    np.inf,
    -np.inf,
    np.nan,
]
NUMBERS = [*map(str, INTEGERS + FLOATS), "1e-320", "1e999", "9" * 12, "9" * 5000, "²", "٣", "1_0", "0x10", "1,5"]
SIGNS = [
    *"()[]{}<>|*+/\\;=#\"'.-_ \t\n\0\x1c\x85\u2028\ufeff\u0301İßé字",
    "<s>",
    "</s>",
    "<NULL>",
    "<VOID>",
    "a" * 5000,
]
VALUES = [None, True, "", "x", "\0", "\ud800", [], [0], [[]], {}, {"x": 1}, 10**400, *INTEGERS, *FLOATS]
DTYPES = ["?", "u1", "i1", "i2", "u4", "i4", "i8", "u8", "f2", "f4", "f8", "c8"]


def damage_bytes(data, random):
    """Change a byte or a number, cut the end off, or drop or repeat a run. Counts live near the two ends."""
    near = min(len(data), random.choice([64, 256, len(data)]))
    at = random.choice([random.randrange(near), random.randrange(near), len(data) - 1 - random.randrange(near)])
    at -= at % random.choice([1, 4])
    new = random.choice(
        [
            bytes([data[at] ^ 1 << random.randrange(8)]),
            random.randbytes(1),
            struct.pack("<i", random.choice(INTEGERS)),
            struct.pack("<f", random.choice(FLOATS)),
        ]
    )
    changed, length = data[:at] + new + data[at + len(new) :], random.choice([1, 4, 64])
    return random.choice([*[changed] * 9, data[:at], data[:at] + data[at + length :], data[: at + length] + data[at:]])


def damage_text(data, random):
    """Replace a number, or drop, repeat, move or add a token or a line."""
    if random.random() < 0.1:
        return damage_bytes(data, random)
    parts = re.findall(random.choice([r"-?\d+\.?\d*|\w+|\W", r"\S+|\s+", r".*\n|.+"]), data.decode(errors="replace"))
    numbers = [at for at, part in enumerate(parts) if re.fullmatch(r"-?\d+\.?\d*", part)]
    if numbers and random.random() < 0.5:
        parts[random.choice(numbers)] = random.choice(NUMBERS)
    else:
        at, other, sign = random.randrange(len(parts)), random.choice(parts), random.choice(SIGNS + NUMBERS[-8:])
        parts[at] = random.choice(["", other, sign, parts[at] + sign, parts[at] + other, parts[at] * 200])
    return "".join(parts).encode()


def damage_archive(data, random):
    """Change one setting or array of a saved model, and leave it a sound safetensors file."""
    arrays = load(data)
    header = json.loads(json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])["__metadata__"]["cortivox"])
    if random.random() < 0.25:
        holder, key = random.choice(list(_places(header)))
        holder[key] = random.choice(VALUES)
    elif (array := arrays.pop(name := random.choice(sorted(arrays)))).size and random.random() < 0.97:
        with np.errstate(all="ignore"):
            arrays[name] = np.array(_damaged_array(np.atleast_1d(array.real), random), order="C")
    return save(arrays, {"cortivox": json.dumps(header)})


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _damaged_array(array, random):
    poked = array.copy()
    values = FLOATS if array.dtype.kind == "f" else [*INTEGERS, *INTEGERS[:6], array.max(), int(array.max()) + 1]
    value = np.array(random.choice(values)).astype(array.dtype)
    poked.flat[random.randrange(array.size)] = value
    reshaped = [array[:0], array[1:], array[..., 1:], array[None], array[0], array[::-1], array.T, np.tile(array, 2)]
    retyped = array.astype(random.choice(DTYPES))
    return random.choice([poked, poked, np.full_like(array, value), retyped, random.choice(reshaped)])
