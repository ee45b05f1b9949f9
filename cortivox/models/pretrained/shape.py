"""The sizes of a FastConformer, as its configuration gives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from cortivox.errors import ModelError
from cortivox.kernels.networks.subsampling import FRAMES_PER_STEP, SPAN
from cortivox.models.int8 import NARROW_INPUTS

SAMPLE_RATE = 16000
HOP, WINDOW, N_FFT = 160, 400, 512
EMPHASIS = 0.97

# What the kernels are written for. These are also the defaults of the transformers library.
_FIXED_ENCODER = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_factor": FRAMES_PER_STEP,
    "subsampling_conv_kernel_size": SPAN,
    "subsampling_conv_stride": 2,
}
_FIXED_FRONT_END = {
    "sampling_rate": SAMPLE_RATE,
    "hop_length": HOP,
    "win_length": WINDOW,
    "n_fft": N_FFT,
    "preemphasis": EMPHASIS,
}


@dataclass(frozen=True)
class ConformerShape:
    """What may differ between the encoders that we run."""

    n_bands: int
    channels: int  # of the stem
    width: int
    hidden: int  # units of a feed-forward layer
    n_heads: int
    n_taps: int
    n_blocks: int
    scales_input: bool
    dense_biases: bool
    convolution_biases: bool

    @property
    def head_width(self) -> int:
        """The length of one head's query."""
        return self.width // self.n_heads

    @property
    def stem_width(self) -> int:
        """The values that the stem's convolutions give for a step."""
        return self.n_bands // FRAMES_PER_STEP * self.channels

    @classmethod
    def from_config(cls, name: str, encoder: Mapping[str, Any], front_end: Mapping[str, Any]) -> Self:
        """Read the settings of a model called `name`, or refuse the first one that the kernels cannot run."""

        def refuse(key: str, value: object, expected: object) -> ModelError:
            return ModelError(f"{name}: its {key} is {value!r}, but Cortivox runs only FastConformers with {expected}")

        def size(key: str, default: int, unit: int, most: int) -> int:
            if type(value := encoder.get(key, default)) is not int or value % unit or not 0 < value <= most:
                raise refuse(key, value, f"a multiple of {unit} up to {most}" if unit > 1 else f"1 to {most}")
            return value

        shape = cls(
            n_bands=size("num_mel_bins", 80, FRAMES_PER_STEP, 256),
            channels=size("subsampling_conv_channels", 256, NARROW_INPUTS, 1024),
            width=size("hidden_size", 1024, NARROW_INPUTS, 4096),
            hidden=size("intermediate_size", 4096, NARROW_INPUTS, 16384),
            n_heads=size("num_attention_heads", 8, 1, 64),
            n_taps=size("conv_kernel_size", 9, 1, 63),
            n_blocks=size("num_hidden_layers", 24, 1, 128),
            scales_input=bool(encoder.get("scale_input", True)),
            dense_biases=bool(encoder.get("attention_bias", True)),
            convolution_biases=bool(encoder.get("convolution_bias", True)),
        )
        if shape.width % (shape.n_heads * NARROW_INPUTS):
            raise refuse("num_attention_heads", shape.n_heads, f"heads whose width is a multiple of {NARROW_INPUTS}")
        if shape.n_taps % 2 == 0:
            raise refuse("conv_kernel_size", shape.n_taps, "an odd one")
        same_heads = {"num_key_value_heads": shape.n_heads, "head_dim": shape.head_width}
        same_bands = {"feature_size": shape.n_bands}
        for settings, fixed in ((encoder, _FIXED_ENCODER | same_heads), (front_end, _FIXED_FRONT_END | same_bands)):
            for key, expected in fixed.items():
                if settings.get(key, expected) != expected:
                    raise refuse(key, settings[key], repr(expected))
        return shape
