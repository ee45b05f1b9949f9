"""What a model's name stands for. Nothing here makes a request, or imports more than the standard library."""

import json
import os
import re
from pathlib import Path

from cortivox.errors import CortivoxError
from cortivox.files import read_text

PARAKEET = "nvidia/parakeet-tdt-0.6b-v3"
PINNED = {
    PARAKEET: "541d1f99c6b0c3cd0b11a95167540bb8edefd82b",
    "nvidia/parakeet-ctc-0.6b": "ad09ba1cc62743fbc9814de5d2016fca9096485a",
}
KINDS = {"parakeet_ctc": "ctc", "parakeet_tdt": "tdt"}  # by model_type

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_PARAKEET_NAME = re.compile(r"parakeet[-_](ctc|tdt)", re.IGNORECASE)


def is_model_folder(model: object) -> bool:
    """Say whether this is a folder that the transformers library saved."""
    return isinstance(model, str | os.PathLike) and os.path.isfile(Path(model) / "config.json")  # noqa: PTH113


def hub_name(model: object) -> str | None:
    """Return the hub's name of a model, or None for what may be a path, even a mistyped one within a real folder."""
    if not isinstance(model, str) or is_model_folder(model):
        return None
    if model == "parakeet" or model in PINNED:
        return PARAKEET if model == "parakeet" else model
    is_name = _HUB_NAME.fullmatch(model) and not model.endswith(".safetensors")
    return model if is_name and not os.path.lexists(Path(model).parent) else None


def is_parakeet(model: object) -> bool:
    """Say whether a name or a folder stands for a model that `Checkpoint` reads."""
    if not is_model_folder(model):
        return bool(_PARAKEET_NAME.search(hub_name(model) or ""))
    try:
        return str(json.loads(read_text(Path(str(model), "config.json")))["model_type"]).startswith("parakeet")
    except (CortivoxError, ValueError, RecursionError):
        return True  # `Checkpoint` says what is wrong with the file, and needs no extra for that
    except (LookupError, TypeError):
        return False
