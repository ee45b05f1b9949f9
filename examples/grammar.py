"""A voice command: the grammar says what may be said, and its tags say what was meant."""

from cortivox import Recognizer

LIGHTS = """
    public <switch> = [please] turn (on {on} | off {off}) the <room> light;
    <room> = kitchen {kitchen} | hall {hall} | living room {lounge};
"""

recognizer = Recognizer(grammar=LIGHTS)
for path in ("samples/command.flac", "samples/sample.flac"):
    result = recognizer.transcribe(path)
    print(path, f"{result.rule} {result.tags}" if result.text else "is not a command")
