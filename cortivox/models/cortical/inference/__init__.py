"""Beliefs and best paths, given layers and frames.

`recursion` states what a mode must supply: a step forward in time and a step back. `gated` and `synchronous` supply
them. `smoothing` runs either over a whole sequence, and `stream` while frames arrive. `routes` searches a circuit for
its best route, and `decoding` turns routes into segments.
"""
