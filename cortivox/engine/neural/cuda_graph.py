"""Replaying a training step as a CUDA graph: launching its many small kernels takes longer than running them."""

from collections.abc import Callable, Hashable

import torch


class CudaGraphed:
    """Calls a function once for each set of arguments, records the second call, and replays that from then on.

    The function must read and write only tensors that stay in place, and never wait for the device.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph | None] = {}

    def __call__(self, *arguments: Hashable) -> None:
        if arguments not in self._graphs:
            self._graphs[arguments] = None
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                self._function(*arguments)
            torch.cuda.synchronize()
            return
        if (graph := self._graphs[arguments]) is None:
            graph = self._graphs[arguments] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._pool, self._stream):
                self._function(*arguments)
        graph.replay()
