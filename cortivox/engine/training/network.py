"""The optional last stage: a learned quantiser on top of the Gaussians."""

import logging
from dataclasses import replace
from importlib.util import find_spec

from cortivox.engine.training.workshop import Workshop
from cortivox.errors import InputError
from cortivox.models.acoustic.model import AcousticModel

_log = logging.getLogger(__name__)


def require_torch() -> None:
    """Refuse now, rather than after the Gaussians are trained."""
    if find_spec("torch") is None:
        raise InputError("--network needs PyTorch; install Cortivox with its extra: pip install '.[neural]'")


def with_network(model: AcousticModel, workshop: Workshop, passes: float) -> AcousticModel:
    """Return the model with a quantiser trained on the workshop's last alignment, which counts as `passes` of work."""
    from cortivox.engine.neural.training import train_quantiser

    _log.info("Training the network.")
    examples, n_reported = workshop.examples(model), 0

    def on_step(n_done: int, n_steps: int, _loss: float) -> None:
        nonlocal n_reported
        workshop.on_work(passes * (n_done - n_reported) / n_steps)
        n_reported = n_done

    rate, checkpoint = model.features.sample_rate, workshop.folder / "network.checkpoint"
    return replace(
        model, quantiser=train_quantiser(examples, model.phones, rate, checkpoint=checkpoint, on_step=on_step)
    )
