"""The one place that asks which kind a model is."""

from cortivox.engine.backends.backend import Backend
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.tuning.preset import Preset
from cortivox.files import PathLike
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.ctc.model import CTCModel
from cortivox.models.formats.hugging_face import is_pretrained

Model = AcousticModel | CTCModel | PathLike


def load_backend(model: Model, dictionary: Dictionary = None, preset: str | Preset = "balanced") -> Backend:
    """Return the backend of a model, or of the one that a name or a path stands for."""
    if isinstance(model, AcousticModel) or not (isinstance(model, CTCModel) or is_pretrained(model)):
        return SenoneBackend(model, dictionary, preset)
    from cortivox.engine.backends.ctc import CTCBackend

    return CTCBackend(model if isinstance(model, CTCModel) else CTCModel.from_pretrained(model), dictionary, preset)
