"""A wake word, then a command with slots.

With --microphone, say "computer, set the hall light to forty percent". That uses sounddevice, which is installed with
Cortivox and on Linux needs the package libportaudio2. Without it, two samples stand in for the microphone.
"""

import sys
from collections.abc import Iterator

from cortivox import KeywordSpotter, Recognizer, Result, WakeStream, read_samples

RATE = 16000
GRAMMAR = """
public <switch> = turn (on | off) {state} the <room> {room} light;
public <dim> = set the <room> {room} light to (1..100) {level} percent;
<room> = kitchen | hall | living room;
"""


def microphone() -> Iterator[bytes]:
    import sounddevice

    with sounddevice.RawInputStream(RATE, channels=1, dtype="int16") as device:
        print("Listening; Ctrl-C stops.")
        while True:
            yield bytes(device.read(RATE // 10)[0])


def show(results: list[Result]) -> None:
    for result in results:
        print(f"{result.wake_word.word}:", (result.rule, result.slots) if result.text else result.rejected or "nothing")


if "--microphone" in sys.argv:
    wake_word, chunks = "computer", microphone()
else:
    wake_word, chunks = (
        "in the afternoon",
        [read_samples(f"samples/{name}.flac", RATE) for name in ("sample", "command")],
    )
stream = WakeStream(KeywordSpotter(wake_word), Recognizer(grammar=GRAMMAR), RATE)
try:
    for chunk in chunks:
        show(stream.feed(chunk))
except KeyboardInterrupt:
    print()
show(stream.finish())
