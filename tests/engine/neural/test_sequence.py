import itertools

import pytest

torch = pytest.importorskip("torch")

from cortivox.engine.neural import sequence  # noqa: E402
from cortivox.engine.neural.crops import NO_LABEL  # noqa: E402


def test_the_sequence_gradient_matches_enumeration():
    torch.manual_seed(0)
    n_states, labels = 3, [0, 0, 0, 1, 2]
    chain = sequence.LatticeFreeMMI(torch.randint(n_states, (200,)), n_states, torch.float32)
    scores = torch.randn(1, len(labels) + 1, n_states, requires_grad=True)
    chain.loss(scores, torch.tensor([[*labels, NO_LABEL]])).backward()

    own = scores.detach()[0].requires_grad_()
    scale, reach, transitions = sequence._ACOUSTIC_SCALE, sequence._TOLERANCE, chain._both_ways[0].log()
    everything, near = [], []
    for path in itertools.product(range(n_states), repeat=len(labels)):
        moves = chain._shares[path[0]].log() + sum(transitions[pair] for pair in itertools.pairwise(path))
        everything.append(moves + scale * sum(own[row, state] for row, state in enumerate(path)))
        if all(state in labels[max(0, row - reach) : row + reach + 1] for row, state in enumerate(path)):
            near.append(everything[-1])
    ((torch.stack(everything).logsumexp(0) - torch.stack(near).logsumexp(0)) / scale).backward()
    assert own.grad.abs().max() > 0.05
    torch.testing.assert_close(scores.grad[0], own.grad, atol=1e-4, rtol=0)
