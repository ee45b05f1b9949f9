"""Trains the speech detector on the hidden values of the built-in quantiser, on one core. Needs the extra `neural`.

    python -m recipes.train_detector SPEECH SOUNDS ROOMS WORK --output cortivox/models/data/speech-detector.safetensors

SPEECH and SOUNDS each hold one folder of recordings for each source: of speech, which needs no transcripts, and of
anything else. ROOMS holds impulse responses. The scenes are kept in WORK, about 170 MB for each hour.
"""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from cortivox import load_model
from cortivox.engine.scoring.quantiser_scorer import QuantiserScorer
from cortivox.engine.scoring.scorer import ready_rows
from cortivox.kernels.networks.dense import NORM_FLOOR
from cortivox.kernels.networks.detector import LAYER_NAMES
from cortivox.kernels.networks.quantiser import SECOND_PLACES
from cortivox.models.acoustic.detector import save_detector
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.acoustic.quantiser import Quantiser
from recipes.sound_scenes import RATE, SPEECH, STEP, UNSURE, Scenes, Utterance, recordings

SCENE_STEPS = (12, 30, 60, 120, 240, 480)  # each length gets as many hours
BATCH_STEPS = 7680
WIDTH, UNITS = 96, 64
SPEECH_LEAD = 4.0  # nats by which the best senone beats the best filler, in clean speech
LONGEST_GAP_STEPS = 5  # within speech


class HiddenValues:
    """A tap that keeps what it is given."""

    def start(self) -> None:
        self.rows: list[np.ndarray] = []

    def take(self, stem: np.ndarray, residual: np.ndarray) -> None:
        scaled = [part / np.sqrt((part**2).mean(1, keepdims=True) + NORM_FLOOR) for part in (stem, residual)]
        self.rows.append(np.hstack(scaled))


class Network(nn.Module):
    """Maps hidden values (batch, steps, stem + width) to the log odds of speech, as late as the quantiser's rows."""

    def __init__(self, n_stem: int, n_residual: int) -> None:
        super().__init__()
        self.stem, self.residual = nn.Linear(n_stem, WIDTH), nn.Linear(n_residual, WIDTH)
        self.memory, self.output = nn.GRU(WIDTH, UNITS, batch_first=True), nn.Linear(UNITS, 1)

    def forward(self, hidden: Tensor) -> Tensor:
        stem, residual = hidden.split([self.stem.in_features, self.residual.in_features], 2)
        both = (self.stem(stem) + self.residual(residual)).relu()
        return self.output(self.memory(functional.dropout(both, 0.15, self.training))[0])[..., 0]

    def layers(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return the weights and biases, as the kernel names them."""
        values = [parameter.detach().numpy() for parameter in self.parameters()]
        values[5:7] = values[6], values[5]  # a GRU lists both its weights before both its biases
        return dict(zip(LAYER_NAMES, zip(values[::2], values[1::2], strict=True), strict=True))


def labelled(model: AcousticModel, clips: list[np.ndarray]) -> list[Utterance]:
    """Return the clips that hold speech, with where the quantiser hears it."""
    scorer, utterances = QuantiserScorer(model.quantiser), []
    fillers = model.phones.senones[list(model.phones.fillers)].ravel()
    for samples in clips:
        scorer.start()
        scorer.feed(samples, final=True)
        rows = ready_rows(scorer, model.phones.n_senones)
        leads = np.resize(rows.max(1) - rows[:, fillers].max(1), (len(samples) // STEP, 2)).mean(1)
        is_speech = ndimage.binary_opening(leads > SPEECH_LEAD, np.ones(2))
        is_speech |= ndimage.binary_closing(is_speech, np.ones(LONGEST_GAP_STEPS + 1))
        if is_speech.sum() > LONGEST_GAP_STEPS:
            utterances.append(Utterance(samples, is_speech))
    return utterances


def write_scenes(quantiser: Quantiser, scenes: Scenes, work: Path, hours: float, rng: np.random.Generator) -> None:
    """Save batches of hidden values and labels, under every warp and tempo that a preset uses."""
    tap, delay = HiddenValues(), quantiser.shape.delay_steps
    settings = [(1.0, 1.0), (1.0, 1.0), (0.92, 1.0), (1.08, 1.0), (1.0, 1.35)]
    scorers = [QuantiserScorer(quantiser, warp, tempo, tap) for warp, tempo in settings]
    for number in range(round(hours * 3600 * RATE / STEP / BATCH_STEPS)):
        n_steps, hidden, labels = SCENE_STEPS[number % len(SCENE_STEPS)], [], []
        for choice in rng.integers(len(scorers), size=BATCH_STEPS // n_steps):
            scorer, tempo = scorers[choice], settings[choice][1]
            samples, truth = scenes.draw(int(np.ceil(n_steps * tempo)))
            scorer.start()
            scorer.feed(samples[: round(n_steps * tempo * STEP)], final=True)
            hidden.append(np.vstack(tap.rows)[: n_steps + delay].astype(np.float16))
            labels.append(truth[((np.arange(n_steps) + 0.5) * tempo).astype(int)])
        torch.save([torch.from_numpy(np.stack(arrays)) for arrays in (hidden, labels)], work / f"{number}.pt")


def batches(paths: list[Path], n_epochs: int, rng: np.random.Generator) -> Iterator[list[Tensor]]:
    for _ in range(n_epochs):
        yield from (torch.load(paths[number], mmap=True, weights_only=True) for number in rng.permutation(len(paths)))


def trained(network: Network, paths: list[Path], n_epochs: int, rng: np.random.Generator) -> Network:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=n_epochs * len(paths), pct_start=0.1)
    losses = []
    for hidden, labels in batches(paths, n_epochs, rng):
        log_odds, is_sure = network(hidden.float())[:, -labels.shape[1] :], labels != UNSURE
        loss = functional.binary_cross_entropy_with_logits(log_odds[is_sure], (labels[is_sure] == SPEECH).float())
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if len(losses) % len(paths) == 0:
            click.echo(f"epoch {len(losses) // len(paths)}: loss {np.mean(losses[-len(paths) :]):.4f}")
    return network.eval()


@click.command()
@click.argument("speech", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("sounds", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("rooms", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.option("--output", type=click.Path(path_type=Path), required=True)
@click.option("--hours", default=24.0, show_default=True, help="Of new scenes, if WORK holds none.")
@click.option("--epochs", default=6, show_default=True)
def main(speech: Path, sounds: Path, rooms: Path, work: Path, output: Path, hours: float, epochs: int) -> None:
    """Make the scenes, and train the detector on them."""
    model, rng = load_model("en-us"), np.random.default_rng(0)
    if not any(work.glob("*.pt")):
        work.mkdir(parents=True, exist_ok=True)
        spoken = [labelled(model, recordings(source)) for source in sorted(speech.iterdir())]
        scenes = Scenes(spoken, list(map(recordings, sorted(sounds.iterdir()))), recordings(rooms), rng)
        write_scenes(model.quantiser, scenes, work, hours, rng)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    shape = model.quantiser.shape
    network = trained(Network(SECOND_PLACES * shape.stem, shape.width), sorted(work.glob("*.pt")), epochs, rng)
    save_detector(output, network.layers(), model.quantiser)


if __name__ == "__main__":
    main()
