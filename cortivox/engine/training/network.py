"""The optional last stage: a learned quantiser on top of the Gaussians."""

import logging
from dataclasses import replace

from cortivox.engine.training.work_folder import WorkFolder
from cortivox.models.acoustic.model import AcousticModel

NETWORK_PASSES = 1000  # about how many passes over the Gaussians take as long; it only paces the progress

_log = logging.getLogger(__name__)


def with_network(model: AcousticModel, work: WorkFolder) -> AcousticModel:
    """Return the model with a quantiser trained on the work folder's last alignment."""
    from cortivox.engine.neural.training import train_quantiser

    _log.info("Training the network.")
    examples, reported = work.examples(model), 0.0

    def report(share: float) -> None:
        nonlocal reported
        work.on_work((NETWORK_PASSES - 1) * (share - reported))  # making the examples was the first pass
        reported = share

    quantiser = train_quantiser(
        examples,
        model.phones,
        model.features.sample_rate,
        checkpoint=work.path / "network.checkpoint",
        on_step=lambda n_done, n_steps, _: report(n_done / n_steps),
    )
    report(1.0)  # a finished checkpoint leaves no step to take
    return replace(model, quantiser=quantiser)
