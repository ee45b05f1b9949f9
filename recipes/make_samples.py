"""Makes the synthetic speech under samples/. Needs `pip install piper-tts huggingface_hub`."""

from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from cortivox.frontend.audio import read_samples

SAMPLES = Path(__file__).parents[1] / "samples"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
RATE = 16000
SEED = 1

CORPUS = [
    "Please call me when you get home.",
    "The children played in the garden all afternoon.",
    "She bought a large bag of fresh oranges.",
    "We should leave before the traffic gets worse.",
    "My brother works for a small company in the city.",
    "It was a pleasure to meet your family.",
    "The meeting has been moved to Thursday morning.",
    "Could you open the window a little?",
    "They enjoy walking along the beach in winter.",
    "Nobody thought that the job would be so easy.",
    "The next train arrives in about five minutes.",
    "How much sugar do you want in your coffee?",
]


def speak(voice: PiperVoice, text: str, path: Path, noise: np.random.Generator) -> None:
    """Write the text as speech between two short pauses, over a faint hiss as any microphone has."""
    chunks = voice.synthesize(text, SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0))
    speech = np.concatenate([chunk.audio_float_array for chunk in chunks])
    samples = np.pad(0.5 * read_samples(speech, RATE, voice.config.sample_rate), RATE // 5)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples + noise.normal(0, 3e-4, len(samples)), RATE, "PCM_16", compression_level=1.0)
    path.with_suffix(".txt").write_text(text + "\n", encoding="utf-8")


def main() -> None:
    """Write every sample with its text."""
    model, config = (hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json"))
    voice, noise = PiperVoice.load(model, config), np.random.default_rng(SEED)
    speak(voice, "The weather will be cold in the morning and warm in the afternoon.", SAMPLES / "sample.flac", noise)
    speak(voice, "Turn on the kitchen light.", SAMPLES / "command.flac", noise)
    for number, sentence in enumerate(CORPUS, 1):
        speak(voice, sentence, SAMPLES / "corpus" / f"{number:02}.flac", noise)


if __name__ == "__main__":
    main()
