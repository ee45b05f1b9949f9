"""Random histories of runs, reruns, edits, kills, Ctrl-C and full disks on one output, which must lose nothing.

CORTIVOX_HISTORIES sets their number. A kill is a copy of the folder at some call to the system, put back afterwards.
"""

import os
import random
import re
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from cortivox import InputError, Result, Word
from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.output.destination import Request
from cortivox.engine.output.plan import destination_of
from cortivox.engine.output.writers import Writer
from cortivox.errors import OutputError

try:
    import resource
except ImportError:
    resource = None

N_HISTORIES = int(os.environ.get("CORTIVOX_HISTORIES", 40))
NAMES = "abcd"
OUTPUTS = {"out/all.txt": ["text"], "out/all.jsonl": ["jsonl"], "out/all.ctm": ["ctm"], "out/all.csv": ["csv"]}
OUTPUTS |= {"out/": ["text"], "out/two/": ["ctm", "jsonl"]}
SYSTEM_CALLS = {"open", "write", "writelines", "flush", "close", "__exit__", "truncate", "replace", "unlink", "fsync"}
COMMENT = b"# checked by hand\n"


def files():
    paths = [Path(folder, name) for folder, _, names in os.walk("out") for name in names]
    return {path: b"" if path.suffix == ".lock" else path.read_bytes() for path in paths}


@contextmanager
def disk_of(size):
    if size is None or resource is None:
        yield
        return
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


class Run:
    """One run. Its `fault` strikes at the `moment`-th call to the system, or at the first that fails."""

    def __init__(self, history, names, model, resumes=False, overwrite=False, failing=(), fault=None, moment=0):
        self.names, self.model, self.resumes, self.overwrite = names, model, resumes, overwrite
        self.history, self.failing, self.fault, self.moment = history, failing, fault, moment
        self.pending, self.written, self.remains = [], [], None
        self.is_refused = self.has_ended = self.is_writing = False

    def go(self, disk=None):
        try:
            with disk_of(disk):
                sys.setprofile(self.watch if self.fault else None)
                self.work()
        except OutputError:
            self.is_refused = True
        except (InputError, KeyboardInterrupt):
            self.has_ended = False
        finally:
            sys.setprofile(None)
        if self.remains is not None:
            self.has_ended, (left, self.written) = False, self.remains
            for path in files().keys() - left.keys():
                path.unlink()
            for path, content in left.items():
                path.write_bytes(content)
        return self

    def work(self):
        utterances = [Utterance(name, f"{name}.wav") for name in self.names]
        writers = [Writer(name, with_id=True) for name in OUTPUTS[self.history.output]]
        request = Request(utterances, writers, {"model": self.model}, (), self.resumes, self.overwrite)
        with destination_of(self.history.output, request) as destination:
            self.pending = [utterance.id for utterance in destination.pending]
            try:
                self.is_writing = True
                for index, name in enumerate(self.pending):
                    destination.write(index, self.result(name))
                    self.written.append(name)
                self.has_ended = True
            finally:
                self.is_writing = False
                destination.close(self.has_ended)

    def result(self, name):
        if name in self.failing:
            return Result(id=name, path=f"{name}.wav", error="cannot be read")
        mark = self.history.mark(name, self.model)
        return Result.from_words([Word(f"{mark}x", 0, 1, 1), Word(f"{mark}y", 5, 6, 1)], id=name, path=f"{name}.wav")

    def watch(self, frame, event, function):
        if event.startswith("c_") and function.__name__ in SYSTEM_CALLS and self.remains is None:
            self.moment -= 1
            if self.fault == "kill" and (self.moment < 0 or (event == "c_exception" and function.__name__ != "open")):
                self.remains = (files(), list(self.written))
            elif self.fault == "ctrl-c" and self.moment < 0 and self.is_writing and event == "c_call":
                raise KeyboardInterrupt


class History:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.output = self.random.choice(list(OUTPUTS))
        self.is_folder = self.output.endswith("/")
        self.versions = dict.fromkeys(NAMES, 0)
        self.own = Path(f"{self.output.rstrip('/')}.partial" if seed % 3 == 0 and not self.is_folder else "out/own")
        Path("out").mkdir()
        self.own.write_text("the user's own")
        for name in NAMES:
            self.record(name)

    def record(self, name):
        self.versions[name] += 1
        Path(f"{name}.wav").write_text(name * self.versions[name])

    def mark(self, name, model):
        return f"{name}{self.versions[name]}m{model}"

    def results(self):
        """Return the mark of each result, by its input and file. Each must be there once, and whole."""
        found = {}
        for path, content in files().items():
            if not (path.name.startswith(".") or path.suffix == ".partial" or path == self.own):
                pattern = r'"word": "([a-d]\d+m\d)([xy])' if path.suffix == ".jsonl" else r"([a-d]\d+m\d)([xy])"
                halves = Counter(re.findall(pattern, content.decode()))
                for mark in {mark for mark, _ in halves}:
                    assert halves[mark, "x"] == halves[mark, "y"] == 1 and (mark[0], path) not in found, content
                    found[mark[0], path] = mark
        return found

    def has_comment(self):
        return not self.is_folder and Path(self.output).exists() and COMMENT in Path(self.output).read_bytes()

    def step(self):
        pick, chance = self.random.choice, self.random.random
        if chance() < 0.12:
            self.record(pick(NAMES))
        if chance() < 0.12 and not self.is_folder and self.results():
            Path(self.output).write_bytes(Path(self.output).read_bytes() + COMMENT)
        names = NAMES if chance() < 0.7 else sorted(self.random.sample(NAMES, 2))
        failing = [pick(names)] if chance() < 0.2 else []
        fault, disk = pick([None, None, "kill", "kill", "ctrl-c"]), pick([None] * 3 + [self.random.randrange(1200)])
        moment = self.random.randrange(140)
        run = Run(self, names, pick([1, 1, 2]), chance() < 0.5, chance() < 0.3, failing, fault, moment)
        before = self.results()
        self.check(run, disk)
        if set(run.written).difference(failing) and chance() < 0.5:
            again = self.check(Run(self, names, run.model, resumes=True, overwrite=run.overwrite))
            assert not set(again.pending) & set(run.written).difference(failing)
            may_go_on = run.resumes or run.overwrite or (before and not self.is_folder)
            assert not (again.is_refused and may_go_on and not failing)  # a failed input may keep an outdated result

    def check(self, run, disk=None):
        before, all_before, had_comment = self.results(), files(), self.has_comment()
        after = run.go(disk) and self.results()
        current = {name: self.mark(name, run.model) for name in run.names}
        did_all = run.written == run.pending and (run.overwrite or not set(run.failing) & set(run.pending))
        if not (did_all and not run.resumes and not self.is_folder):  # which is asked to replace the whole file
            assert before.keys() <= after.keys() and had_comment == self.has_comment()
        changed = {place for place, mark in after.items() if before.get(place, mark) != mark}
        assert all(after[place] == current[place[0]] for place in changed)
        assert not changed or (run.overwrite if self.is_folder else run.written == run.pending)
        if run.is_refused:
            visible = [
                {path: data for path, data in each.items() if path.name[0] != "."} for each in (all_before, files())
            ]
            assert visible[0] == visible[1]
        elif run.has_ended and not run.failing:
            marks = Counter(mark for (name, _), mark in after.items() if name in current)
            assert marks == dict.fromkeys(current.values(), len(OUTPUTS[self.output]))
        assert self.own.read_text() == "the user's own"
        return run


@pytest.mark.parametrize("part", range(4))
def test_no_history_loses_a_result_or_passes_an_old_one_off_as_current(tmp_path, monkeypatch, part):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for seed in range(part, N_HISTORIES, 4):
        (tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(tmp_path / str(seed))
        print("seed", seed)
        history = History(seed)
        for _ in range(8):
            history.step()
        assert history.check(Run(history, NAMES, 1, resumes=True, overwrite=True)).has_ended
