"""Parakeet's encoder in ONNX Runtime, at its best. The first use exports it, which needs the extra `neural`."""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from cortivox.models.pretrained.checkpoint import Checkpoint
from cortivox.models.pretrained.features import mel_bank, mel_frames
from cortivox.models.pretrained.names import PINNED
from cortivox.models.pretrained.shape import HOP, SAMPLE_RATE

PEER_FOLDER = user_cache_path("cortivox-benchmarks")


class OnnxEncoder:
    """Stands in for `cortivox.models.pretrained.encoder.Encoder`, on one thread and behind the same front end."""

    sample_rate, step_seconds = SAMPLE_RATE, 0.08

    def __init__(self, checkpoint: Checkpoint, precision: str = "int8") -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(_exported(checkpoint) / f"{precision}.onnx", options)
        self._bank, self.width = mel_bank(checkpoint.shape.n_bands, HOP), checkpoint.shape.width

    def encode(self, utterances: Sequence[np.ndarray], threads: int = 1) -> list[np.ndarray]:
        """Return (n_steps, width) for each array of samples."""
        features = (mel_frames(self._bank, samples)[None] for samples in utterances)
        return [self._session.run(None, {"frames": frames})[0][0] for frames in features]


def _exported(checkpoint: Checkpoint) -> Path:
    """Return a folder with float32.onnx, and int8.onnx whose matrix products are quantised for each channel."""
    folder = PEER_FOLDER / f"{Path(checkpoint.name).name}-onnx"
    if not folder.exists():
        from onnxruntime.quantization import quantize_dynamic

        PEER_FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=PEER_FOLDER) as parent:
            (draft := Path(parent, "draft")).mkdir()
            _export(checkpoint, draft / "float32.onnx")
            quantize_dynamic(draft / "float32.onnx", draft / "int8.onnx", ["MatMul"], per_channel=True)
            draft.rename(folder)
    return folder


def _export(checkpoint: Checkpoint, path: Path) -> None:
    import torch
    import transformers

    class Pointwise(torch.nn.Module):
        """A convolution of width one as a linear layer, which ONNX Runtime runs far faster in integers."""

        def __init__(self, convolution: torch.nn.Conv1d) -> None:
            super().__init__()
            self.linear = torch.nn.Linear(convolution.in_channels, convolution.out_channels, device="meta")
            self.linear.weight, self.linear.bias = torch.nn.Parameter(convolution.weight[:, :, 0]), convolution.bias

        def forward(self, channels: torch.Tensor) -> torch.Tensor:
            return self.linear(channels.transpose(1, 2)).transpose(1, 2)

    class Steps(torch.nn.Module):
        def __init__(self, encoder: torch.nn.Module) -> None:
            super().__init__()
            self.encoder = encoder

        def forward(self, frames: torch.Tensor) -> torch.Tensor:
            return self.encoder(frames).last_hidden_state

    kind = transformers.ParakeetForTDT if checkpoint.kind == "tdt" else transformers.ParakeetForCTC
    settings = {"revision": PINNED.get(checkpoint.name, "main"), "dtype": torch.float32, "attn_implementation": "eager"}
    encoder = kind.from_pretrained(checkpoint.name, **settings).encoder
    for module in (block.conv for block in encoder.layers):
        module.pointwise_conv1, module.pointwise_conv2 = map(
            Pointwise, (module.pointwise_conv1, module.pointwise_conv2)
        )
    example, names = torch.zeros(1, 100, checkpoint.shape.n_bands), {"input_names": ["frames"]}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            Steps(encoder).eval(), (example,), str(path), dynamic_axes={"frames": {1: "time"}}, dynamo=False, **names
        )
