"""Small models, and plain versions of the recursions to check them against."""

import itertools
from collections import defaultdict

import numpy as np

from cortivox import Layer

EXAMPLE_FRAMES = np.log(
    np.array([[0.9, 0.1], [0.4, 0.6], [0.1, 0.9]]) @ np.array([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]).T
)
EXAMPLE_SYNCHRONOUS = [
    Layer([0.6, 0.4], [[0.8, 0.2], [0.3, 0.7]], link=[[0.4, 0.2, 0], [0, 0.1, 0.3]]),
    Layer([0.5, 0.3, 0.2], [[0.6, 0.3, 0.1], [0.1, 0.6, 0.3], [0.2, 0.1, 0.7]]),
]
EXAMPLE_GATED = [
    Layer([0.6, 0.4], [[0.1, 0.7], [0.5, 0.3]], end=[0.2, 0.2], names=["long", "short"]),
    Layer([1, 0, 1], [[0.6, 0.4, 0], [0, 0.5, 0], [0, 0, 0.7]], end=[0, 0.5, 0.3], parents=[0, 0, 1]),
]


def close(actual, expected, atol=1e-12):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)


def norm(values):
    return values / values.sum(axis=-1, keepdims=True)


def dense(matrix):
    return matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)


def random_tree(rng, sizes, across_parents=True):
    layers = []
    for above, size in itertools.pairwise([1, *sizes]):
        parents = np.sort(np.concatenate([np.arange(above), rng.integers(above, size=size - above)]))
        rows = rng.random((size, size + 1)) + 0.01
        rows[:, :-1] *= (rng.random((size, size)) < 0.6) & (across_parents | (parents[:, None] == parents))
        rows, initial = norm(rows), rng.random(size) + 0.01
        initial /= np.bincount(parents, initial)[parents]
        layers.append(Layer(initial, rows[:, :-1], rows[:, -1], parents=parents if layers else None))
    return layers


def random_cascade(rng, sizes):
    links = [rng.random(shape) for shape in itertools.pairwise(sizes)] + [None]
    return [
        Layer(norm(rng.random(n)), norm(rng.random((n, n))), link=link) for n, link in zip(sizes, links, strict=True)
    ]


def plain_flatten(layers):
    initial, flat, end = layers[0].initial, dense(layers[0].transitions), layers[0].end
    for layer in layers[1:]:
        above = flat[np.ix_(layer.parents, layer.parents)]
        flat = dense(layer.transitions) + layer.end[:, None] * above * layer.initial
        initial, end = layer.initial * initial[layer.parents], layer.end * end[layer.parents]
    return initial, flat, end


def all_routes(layers, emissions):
    """Yield the probability, the leaves and the parameters used of every route through gated layers."""

    def lineage(leaf):
        states = [leaf]
        for layer in layers[:0:-1]:
            states.insert(0, layer.parents[states[0]])
        return states

    depths = range(len(layers))
    tables = [{name: dense(getattr(layer, name)) for name in ("initial", "transitions", "end")} for layer in layers]
    for leaves in itertools.product(range(len(layers[-1])), repeat=len(emissions)):
        lines = [lineage(leaf) for leaf in leaves]
        for movers in itertools.product(depths, repeat=len(leaves) - 1):
            used = [(d, "initial", lines[0][d]) for d in depths] + [(d, "end", lines[-1][d]) for d in depths]
            for (old, new), mover in zip(itertools.pairwise(lines), movers, strict=True):
                used.append((mover, "transitions", (old[mover], new[mover])))
                used += [step for d in depths[mover + 1 :] for step in ((d, "end", old[d]), (d, "initial", new[d]))]
            weight = np.prod([tables[d][name][index] for d, name, index in used])
            yield weight * emissions[np.arange(len(leaves)), leaves].prod(), leaves, used


def enumerated_counts(layers, emissions):
    counts, total = defaultdict(float), 0.0
    for probability, _, used in all_routes(layers, emissions):
        total += probability
        for step in used:
            counts[step] += probability
    return {step: count / total for step, count in counts.items()}


def plain_synchronous(layers, emissions, mode, floor=0.0, feedback=1.0, up=False):
    """Return each frame's beliefs and priors, by layer."""
    downs, ups = [norm(layer.link) for layer in layers[:-1]], [norm(layer.link.T).T for layer in layers[:-1]]
    beliefs, priors, n = [], [], len(layers)
    for evidence in emissions:
        before = beliefs[-1] if beliefs else [layer.initial for layer in layers]
        moved = [norm(g @ layer.transitions) for g, layer in zip(before, layers, strict=True)]
        p = [(1 - floor) * x + floor / len(x) for x in (moved if beliefs or mode == "literal" else before)]
        beta, u = [p[0]], [evidence]
        if mode == "fused":
            z = [ups[d] @ p[d + 1] for d in range(n - 1)]
            for d in range(n - 1):
                beta.append(p[d + 1] * (1 - feedback + feedback * ((beta[d] / z[d]) @ ups[d])))
            for d in reversed(range(n - 1)):
                u.insert(0, ups[d] @ (p[d + 1] * u[0]) / z[d])
            gamma = [norm(b * e) for b, e in zip(beta, u, strict=True)]
        else:
            gamma = [norm(p[-1] * evidence)]
            for d in reversed(range(n - 1)):
                gamma.insert(0, norm(p[d] * ((ups if up else downs)[d] @ gamma[0])))
            for d in range(n - 1):
                beta.append(norm(p[d + 1] * (beta[d] @ downs[d])))
            if mode == "literal":
                gamma = [norm(a * b) for a, b in zip(gamma, beta, strict=True)]
        beliefs.append(gamma)
        priors.append(p)
    return [[np.array(rows) for rows in zip(*table, strict=True)] for table in (beliefs, priors)]
