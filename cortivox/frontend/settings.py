"""The front end that an acoustic model asks for."""

from dataclasses import dataclass, fields

from cortivox.errors import ModelError

MAX_FFT = 16384
MAX_FILTERS = 256
_KINDS: dict[type, tuple[type, ...]] = {bool: (bool,), int: (int,), float: (int, float), str: (str,)}


@dataclass(frozen=True)
class FeatureSettings:
    """How samples become feature vectors. The defaults are those of the built-in English model.

    A vector holds the cepstra, their differences over four frames and the second differences. With `long_deltas`, the
    differences over eight frames of all cepstra but the first come last.
    """

    sample_rate: int = 16000
    frame_rate: int = 100
    window_seconds: float = 0.025625
    min_fft: int = 0  # the FFT is the smallest power of two that holds this many samples and the window
    emphasis: float = 0.97
    remove_dc: bool = False
    n_filters: int = 25
    low_hz: float = 130.0
    high_hz: float = 6800.0
    round_filters: bool = True
    unit_area: bool = True
    remove_noise: bool = True
    transform: str = "dct"  # or "htk" or "legacy", which scale the cosine transform differently
    n_cepstra: int = 13
    lifter: int = 22
    subtract_mean: bool = True
    normalise_variance: bool = False
    long_deltas: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            if type(value := getattr(self, field.name)) not in _KINDS[kind := type(field.default)]:
                raise ModelError(f"the front-end setting {field.name} is {value!r}, expected {kind.__name__}")
        self._require("sample_rate", 1000, 384000)
        self._require("frame_rate", 10, 1000)
        self._require("window_seconds", self.hop / self.sample_rate, MAX_FFT / self.sample_rate)
        self._require("min_fft", 0, MAX_FFT)
        self._require("emphasis", 0, 1)
        self._require("n_filters", 2, MAX_FILTERS)
        self._require("high_hz", 100, self.sample_rate / 2)
        self._require("low_hz", 0, self.high_hz - 100)
        self._require("n_cepstra", 2, self.n_filters)
        self._require("lifter", 0, 1000)
        if self.transform not in ("dct", "htk", "legacy"):
            raise ModelError(f"the front-end setting transform is {self.transform!r}, expected dct, htk or legacy")

    def _require(self, name: str, least: float, most: float) -> None:
        if not least <= (value := getattr(self, name)) <= most:
            raise ModelError(f"the front-end setting {name} is {value}, expected {least:g} to {most:g}")

    @property
    def hop(self) -> int:
        """The samples between frames."""
        return int(self.sample_rate / self.frame_rate + 0.5)

    @property
    def window_length(self) -> int:
        """The samples in a frame."""
        return int(self.sample_rate * self.window_seconds + 0.5)

    @property
    def n_fft(self) -> int:
        """The size of the Fourier transform."""
        return 1 << (max(self.window_length, self.min_fft, 32) - 1).bit_length()

    @property
    def n_features(self) -> int:
        """The length of a feature vector."""
        return 3 * self.n_cepstra + self.long_deltas * (self.n_cepstra - 1)
