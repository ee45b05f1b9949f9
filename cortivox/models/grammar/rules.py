"""Rule grammars: their expressions, and how these are written out as a network."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from cortivox.models.grammar.network import FINAL, START, Meaning, Network, Place

MAX_DEPTH = 1000  # groups, operators and rule references inside one another


class Words(NamedTuple):
    text: str


class Number(NamedTuple):
    """One number of a range."""

    value: int


@dataclass(eq=False)
class Reference:
    name: str
    place: Place
    rule: "Rule" = field(init=False)  # set once every grammar file has been read


class Series(NamedTuple):
    """Parts that are said in turn. With no parts, nothing needs saying."""

    parts: "tuple[Node, ...]"


class Choice(NamedTuple):
    """Alternatives with their log probabilities. With none, it can never be said."""

    alternatives: "tuple[tuple[float, Node], ...]"


class Repeat(NamedTuple):
    """One or more times."""

    body: "Node"


class Tagged(NamedTuple):
    body: "Node"
    tag: str


class Node(NamedTuple):
    expression: Words | Number | Reference | Series | Choice | Repeat | Tagged
    place: Place


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    is_public: bool
    body: Node
    place: Place


class _Use(NamedTuple):
    """A rule written out between two states, with the tags that its end must give."""

    entry: int
    target: int
    tags: tuple[str, ...]


class _Task(NamedTuple):
    """Connect two states by a node's paths, adding no arc into the first or out of the second."""

    node: Node
    source: int
    target: int
    tags: tuple[str, ...]  # owed by enclosing nodes that end where this one does
    n_opened: int  # tagged nodes that begin where this one does
    inside: dict[Rule, _Use]
    leftmost_in: frozenset[Rule]
    depth: int

    def child(self, node: Node, source: int, target: int, tags: tuple[str, ...], n_opened: int) -> "_Task":
        return _Task(node, source, target, tags, n_opened, self.inside, self.leftmost_in, self.depth + 1)


def write_out(public_rules: list[Rule], source: str) -> Network:
    """Return the network in which the public rules are equally likely alternatives."""
    writer = _Writer(Network(source))
    pending: list[_Task] = []
    for rule in public_rules:
        entry, end = writer.network.new_state(), writer.network.new_state()
        writer.network.add(START, entry, rule.place, log_prob=-math.log(len(public_rules)), meaning=Meaning(rule.name))
        writer.network.add(end, FINAL, rule.place)
        pending.append(_Task(rule.body, entry, end, (), 0, {rule: _Use(entry, end, ())}, frozenset({rule}), 0))
    while pending:
        task = pending.pop()
        if task.depth > MAX_DEPTH:
            raise task.node.place.error(f"the grammar is nested too deeply: the limit is {MAX_DEPTH:,} levels")
        writer.network.grow(1, task.node.place)
        pending.extend(reversed([*writer.write(task)]))
    return writer.network


class _Writer:
    def __init__(self, network: Network) -> None:
        self.network = network
        self._entries: dict[tuple[Rule, int, tuple[str, ...]], int] = {}

    def write(self, task: _Task) -> Iterator[_Task]:
        """Add a node's own arcs, and yield the tasks for its children."""
        match task.node.expression:
            case Words(text):
                self._enter(task, task.target, task.tags, text)
            case Number(value):
                self._enter(task, task.target, task.tags, str(value), value)
            case Series(()):
                self._enter(task, task.target, task.tags)
            case Series(parts):
                yield from self._write_series(task, parts)
            case Choice(alternatives):
                yield from self._write_choice(task, alternatives)
            case Repeat(body):
                yield self._write_repeat(task, body)
            case Tagged(body, tag):
                yield task.child(body, task.source, task.target, (tag, *task.tags), task.n_opened + 1)
            case Reference(rule=rule):
                yield from self._write_reference(task, rule)

    def _enter(
        self, task: _Task, target: int, tags: tuple[str, ...] = (), text: str | None = None, number: int | None = None
    ) -> None:
        """Add the arc with which a node begins."""
        meaning = Meaning(n_opened=task.n_opened, tags=tags, number=number)
        self.network.add(task.source, target, task.node.place, text=text, meaning=meaning)

    def _write_series(self, task: _Task, parts: tuple[Node, ...]) -> Iterator[_Task]:
        states = [task.source, *(self.network.new_state() for _ in parts[1:]), task.target]
        for part, (source, target) in zip(parts, pairwise(states), strict=True):
            tags = task.tags if target == task.target else ()
            n_opened, leftmost_in = (task.n_opened, task.leftmost_in) if source == task.source else (0, frozenset())
            yield _Task(part, source, target, tags, n_opened, task.inside, leftmost_in, task.depth + 1)

    def _write_choice(self, task: _Task, alternatives: tuple[tuple[float, Node], ...]) -> Iterator[_Task]:
        entries = {0.0: task.source}  # equally likely alternatives start together, and so can share first words
        for log_prob, node in alternatives:
            if log_prob not in entries:
                entries[log_prob] = self.network.new_state()
                self.network.add(task.source, entries[log_prob], node.place, log_prob=log_prob)
            yield task.child(node, entries[log_prob], task.target, task.tags, task.n_opened)

    def _write_repeat(self, task: _Task, body: Node) -> _Task:
        before, after = self.network.new_state(), self.network.new_state()
        self._enter(task, before)
        self.network.add(after, before, task.node.place)
        self.network.add(after, task.target, task.node.place, meaning=Meaning(tags=task.tags))
        return task.child(body, before, after, (), 0)

    def _write_reference(self, task: _Task, rule: Rule) -> Iterator[_Task]:
        if outer := task.inside.get(rule):
            self._write_recursion(task, rule, outer)
            return
        key = (rule, task.target, task.tags)  # uses that continue alike share one copy
        if key not in self._entries:
            entry = self._entries[key] = self.network.new_state()
            inside = task.inside | {rule: _Use(entry, task.target, task.tags)}
            yield _Task(rule.body, entry, task.target, task.tags, 0, inside, task.leftmost_in | {rule}, task.depth + 1)
        self._enter(task, self._entries[key])

    def _write_recursion(self, task: _Task, rule: Rule, outer: _Use) -> None:
        """A rule that ends in itself jumps back to its own entry."""
        if rule in task.leftmost_in or task.target != outer.target:
            kind = "left" if rule in task.leftmost_in else "embedded"
            raise task.node.place.error(
                f"{kind} recursion in <{rule.name}>: a rule may refer to itself only at its end, after something else"
            )
        self._enter(task, outer.entry, task.tags[: len(task.tags) - len(outer.tags)])
