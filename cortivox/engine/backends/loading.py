"""The one place that asks which kind a model is."""

import re

from cortivox.engine.backends.backend import Backend
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.tuning.preset import Preset
from cortivox.errors import InputError
from cortivox.files import PathLike
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.ctc.model import CTCModel
from cortivox.models.formats.hugging_face import is_pretrained
from cortivox.models.pretrained.names import is_parakeet

Model = AcousticModel | CTCModel | PathLike

_LANGUAGE_TAG = re.compile(r"([a-z]{2,3})(?:[-_][\w.-]+)?", re.IGNORECASE)


def load_backend(
    model: Model, dictionary: Dictionary = None, preset: str | Preset = "balanced", language: str | None = None
) -> Backend:
    """Return the backend of a model, or of the one that a name or a path stands for. Only that kind is imported."""
    language = None if language is None else _language_code(language)
    if isinstance(model, AcousticModel) or not (isinstance(model, CTCModel) or is_pretrained(model)):
        return SenoneBackend(model, dictionary, preset, language)
    if not isinstance(model, CTCModel) and is_parakeet(model):
        from cortivox.models.pretrained.checkpoint import Checkpoint

        if (checkpoint := Checkpoint(model)).kind == "tdt":
            from cortivox.engine.backends.transducer import TransducerBackend

            return TransducerBackend(checkpoint, dictionary, preset, language)
    from cortivox.engine.backends.ctc import CTCBackend

    if not isinstance(model, CTCModel):
        model = CTCModel.from_pretrained(model, fast=preset == "fast")
    return CTCBackend(model, dictionary, preset, language)


def _language_code(language: object) -> str:
    if not (isinstance(language, str) and (tag := _LANGUAGE_TAG.fullmatch(language))):
        raise InputError(f"language is {language!r:.60}, expected a code such as en, de or pt-BR")
    return tag[1].lower()
