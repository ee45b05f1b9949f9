"""What a trained model depends on, besides its corpus."""

from dataclasses import dataclass
from importlib.util import find_spec
from numbers import Integral

from cortivox.errors import InputError
from cortivox.files import PathLike
from cortivox.models.words.lexicon import Lexicon

ACOUSTIC_SCALES = {"global": 1.1, "phone": 0.9, "state": 0.7}  # the fewer Gaussians are shared, the sharper the scores
MAX_SENONES, MAX_GAUSSIANS = 20_000, 1024


@dataclass(frozen=True)
class TrainingConfig:
    """The options of `train` that have a say in the model, checked before any work."""

    dictionary: Lexicon | PathLike | None
    graphemes: bool
    language: str | None
    codebook: str
    senones: int | None
    gaussians: int | None
    network: bool

    def __post_init__(self) -> None:
        if self.graphemes and self.dictionary is not None:
            raise InputError("give a dictionary or train on graphemes, not both")
        if not isinstance(self.language, str | None):
            raise InputError(f"language is {self.language!r}, expected a tag such as 'de'")
        if self.codebook not in ACOUSTIC_SCALES:
            raise InputError(f"codebook is {self.codebook!r}, expected one of {', '.join(ACOUSTIC_SCALES)}")
        for name, size, most in (("senones", self.senones, MAX_SENONES), ("gaussians", self.gaussians, MAX_GAUSSIANS)):
            if size is not None and not (isinstance(size, Integral) and 1 <= size <= most):
                raise InputError(f"{name} is {size!r}, expected a whole number from 1 to {most}")
        if self.network and find_spec("torch") is None:
            raise InputError("--network needs PyTorch; install Cortivox with its extra: pip install '.[neural]'")
