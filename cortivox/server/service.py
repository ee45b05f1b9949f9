"""What the protocols share: the recognisers, the threads that run them, admission, and the counts of it all."""

import asyncio
import gc
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import lru_cache, partial
from http import HTTPStatus
from typing import Any, Literal, TypeVar

import numpy as np
import prometheus_client as prometheus

from cortivox.engine.batch.parallel import job_count
from cortivox.engine.batch.warm_up import RATE, warm_up_recognizer, warm_up_stream
from cortivox.engine.recognizer import Recognizer
from cortivox.engine.results import Result
from cortivox.engine.spotter import KeywordSpotter
from cortivox.errors import AudioError, CortivoxError
from cortivox.server.hints import rare_words, word_loop
from cortivox.server.limits import Limits, Refusal, status_of

Value = TypeVar("Value")
Work = Literal["recordings", "streams"]

_KEPT_VARIANTS = 8
_KEPT_PROMPTS = 2  # each has its own copy of the graph of words
_SURE_OF_LENGTH_SECONDS = 10  # of decoded audio, after which the length that a header states is believed


class Service:
    """One model behind every protocol. Its methods are called on the event loop, and do their work on threads.

    Args:
        settings: the arguments of `Recognizer`.
        wake_words: the phrases that Wyoming's clients are offered.
        jobs: threads for live streams. Recordings have others, so that neither waits for the other's turn.
    """

    def __init__(self, settings: dict[str, Any], wake_words: tuple[str, ...], jobs: int | None, limits: Limits) -> None:
        self.limits, self.wake_words, self._jobs = limits, wake_words, job_count(jobs)
        self.recognizer = Recognizer(**settings)
        self.model_name = getattr(settings.get("model"), "name", None) or str(settings.get("model", "en-us"))
        self._threads: dict[Work, ThreadPoolExecutor]
        self._threads = {"streams": ThreadPoolExecutor(self._jobs), "recordings": ThreadPoolExecutor(2 * self._jobs)}
        self._builder = ThreadPoolExecutor(1)  # a large phrase list delays only other new lists
        self._of_language = _kept(_KEPT_VARIANTS, lambda code: Recognizer(**dict(settings, language=code)))
        self._of_phrases = _kept(_KEPT_VARIANTS, lambda phrases: self.recognizer.with_grammar(word_loop(phrases)))
        self._with_words = _kept(_KEPT_PROMPTS, lambda base, words: base.with_words([(word,) for word in words]))
        self._spotter = _kept(_KEPT_VARIANTS, partial(KeywordSpotter, sensitivity=settings.get("sensitivity", 0.5)))
        self._waits: set[asyncio.Timeout] = set()
        self._is_stopping = False
        self.running = Counter[Work]()

        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        named: dict[str, Any] = {"namespace": "cortivox", "registry": registry}
        self._requests = prometheus.Counter("requests", "Requests by their outcome.", ["protocol", "outcome"], **named)
        self._audio = prometheus.Counter("audio_seconds", "Audio that was decoded.", ["work"], **named)
        self._latency = prometheus.Histogram("decode_seconds", "Waiting for a thread and decoding.", ["work"], **named)
        running = prometheus.Gauge("running", "Requests in progress.", ["work"], **named)
        for work in self._threads:
            running.labels(work).set_function(partial(self.running.__getitem__, work))

    def warm_up(self) -> None:
        """Load, or compile, all that a first request would."""
        warm_up_recognizer(self.recognizer)
        if self.wake_words:
            warm_up_stream(self._spotter(self.wake_words).stream(RATE))
        with suppress(CortivoxError):  # a model of another script cannot say it
            self.recognizer.with_words(rare_words("Zorblatt"))
        __import__("av")
        gc.collect()
        gc.freeze()  # all this stays, so no collection need search it

    @contextmanager
    def admitted(self, work: Work, protocol: str) -> Iterator[None]:
        """Hold one of the places for this kind of work, or refuse at once; and count how the request ends."""
        outcome = "left"
        self.running[work] += 1
        try:
            if self.running[work] > getattr(self.limits, work):
                raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"the server is busy with its limit of {work}; try again")
            yield
            outcome = "ok"
        except CortivoxError as error:
            outcome = status_of(error).name.lower()
            raise
        finally:
            self.running[work] -= 1
            self._requests.labels(protocol, outcome).inc()

    @asynccontextmanager
    async def waiting(self, ends_on_stop: bool) -> AsyncIterator[None]:
        """Let a block wait for a client. `TimeoutError` ends it if the client idles or, if asked, the server stops."""
        async with asyncio.timeout(0 if ends_on_stop and self._is_stopping else self.limits.idle_seconds) as wait:
            if ends_on_stop:
                self._waits.add(wait)
            try:
                yield
            finally:
                self._waits.discard(wait)

    def stop(self) -> None:
        """End the streams that would otherwise never end."""
        self._is_stopping = True
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(0)

    async def recognizer_for(
        self, language: str | None = None, prompt: str = "", phrases: tuple[str, ...] = ()
    ) -> Recognizer:
        """Return the served recogniser, kept to a language, with the rare words of a prompt, or for a phrase list."""
        if len(prompt.split()) > self.limits.hints:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"the prompt has more than {self.limits.hints:,} words")
        if sum(len(phrase.split()) for phrase in phrases) > self.limits.phrase_words:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"the phrases have more than {self.limits.phrase_words:,} words")
        language = (language or "").lower().replace("_", "-").partition("-")[0]
        if [code.partition("-")[0] for code in self.recognizer.languages] in ([language], []):
            language = ""
        if not (language or prompt or phrases):
            return self.recognizer
        return await asyncio.wrap_future(self._builder.submit(self._variant, language, prompt, phrases))

    async def spotter_for(self, phrases: tuple[str, ...]) -> KeywordSpotter:
        """Return a spotter on the built-in model, which is the one that can listen all day."""
        if len(phrases) > self.limits.hints:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"there are more than {self.limits.hints:,} wake words")
        return await asyncio.wrap_future(self._builder.submit(self._spotter, phrases))

    async def transcribe(self, recognizer: Recognizer, file: Any) -> Result:
        """Transcribe an open file. If the caller is cancelled, this waits until the work has stopped."""
        abandoned = threading.Event()
        jobs = max(1, self._jobs // self.running["recordings"])
        work = asyncio.ensure_future(self._run("recordings", self._transcribe, recognizer, file, jobs, abandoned))
        try:
            result = await asyncio.shield(work)
        finally:
            abandoned.set()
            await asyncio.gather(work, return_exceptions=True)
        self._audio.labels("recordings").inc(result.duration)
        return result

    async def live(self, seconds: float, function: Callable[..., Value], *arguments: Any) -> Value:
        """Run one step of a stream, which takes so many seconds of audio."""
        self._audio.labels("streams").inc(seconds)
        return await self._run("streams", function, *arguments)

    async def _run(self, work: Work, function: Callable[..., Value], *arguments: Any) -> Value:
        began = time.perf_counter()
        value = await asyncio.wrap_future(self._threads[work].submit(function, *arguments))
        self._latency.labels(work).observe(time.perf_counter() - began)
        return value

    def _variant(self, language: str, prompt: str, phrases: tuple[str, ...]) -> Recognizer:
        if phrases:
            return self._of_phrases(phrases)
        base = self._of_language(language) if language else self.recognizer
        words = rare_words(prompt, base.languages)
        return self._with_words(base, words) if words else base

    def _transcribe(self, recognizer: Recognizer, file: Any, jobs: int, abandoned: threading.Event) -> Result:
        done, longest = np.zeros(2), self.limits.audio_seconds

        def watch(*step: float) -> None:
            done[:] += step
            seconds, share = done
            if abandoned.is_set():
                raise CancelledError
            if step[0] and seconds > (share * longest if share and seconds > _SURE_OF_LENGTH_SECONDS else longest):
                raise AudioError(f"the audio is longer than the limit of {longest:,.0f} s")

        watch(0, 0)
        (result,) = recognizer.transcribe_many([file], jobs=jobs, progress=watch)
        if result.error:
            raise AudioError(result.error)
        return result


def _kept(count: int, make: Callable[..., Value]) -> Callable[..., Value]:
    """Remember the latest values. Large parts of them refer to themselves, so those dropped are collected at once."""

    def made(*key: Any) -> Value:
        gc.collect()
        return make(*key)

    return lru_cache(count)(made)
