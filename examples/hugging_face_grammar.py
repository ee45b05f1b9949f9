"""A Hugging Face CTC model held to a grammar. Needs the extra `neural`; the first run downloads the model."""

from pathlib import Path

from cortivox import Recognizer

SAMPLES = Path(__file__).parents[1] / "samples"
GRAMMAR = """
public <switch> = [please] turn (on {on} | off {off}) the <room> (light | fan);
<room> = kitchen {kitchen} | bedroom {bedroom} | hall {hall};
"""

recognizer = Recognizer("facebook/wav2vec2-base-960h", grammar=GRAMMAR)
for name in ("command.flac", "sample.flac"):
    result = recognizer.transcribe(SAMPLES / name)
    print(f"{name}: {result.text} -> {result.rule} {result.tags}" if result.text else f"{name}: not a command")
