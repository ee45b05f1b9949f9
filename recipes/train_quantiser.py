"""Trains the quantiser of `en-us` from open corpora.

    python -m recipes.train_quantiser CORPORA WORK --output cortivox/models/data/en-us-quantiser.safetensors

docs/model-card.md says what CORPORA holds. WORK gets Whisper's transcripts and checkpoints, from which a stopped run
goes on, and `held-out/`: a corpus of speakers that are never trained on, for comparing networks and for calibration.
"""

import json
import re
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.batch.parallel import ordered_map
from cortivox.engine.neural.labels import Example, Labeller, hours_of
from cortivox.engine.neural.training import TrainingPlan, train_quantiser
from cortivox.files import atomic_path, read_text
from cortivox.models.acoustic.model import AcousticModel
from recipes.corpora import SAMPLE_RATE, Recording, held_out_speakers, list_recordings, speech_of
from recipes.transcripts import WHISPER, transcribe_clips

STAGES = {  # each network learns from an alignment by the model before it
    "aligning": TrainingPlan(steps=1500),
    "final": TrainingPlan(steps=41500, sequence_steps=7500),
}
DROPPED_PERCENT = {"librispeech": 1, "common-voice": 3, "speechocean762": 10, "untranscribed": 8}  # the worst aligned
WEIGHTS = {"librispeech": 1.4, "common-voice": 1.0, "speechocean762": 0.7, "untranscribed": 1.0}


@click.command(help=__doc__)
@click.argument("corpora", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.option("--output", required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--seed", default=0, show_default=True)
def command(corpora: Path, work: Path, output: Path, seed: int) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    recordings = list_recordings(corpora.resolve())
    held_out = held_out_speakers(recordings)
    write_corpus([recording for recording in recordings if recording.speaker in held_out], work / "held-out")
    recordings = [recording for recording in recordings if recording.speaker not in held_out]
    recordings = with_transcripts(recordings, work / "whisper.json", device)

    backend = SenoneBackend("en-us-gaussian")
    model: AcousticModel = backend.model
    for name, plan in STAGES.items():
        examples = best_examples(recordings, Labeller(model, backend.lang.pronouncer))
        click.echo(f"The {name} network learns from {hours_of(examples):.1f} hours")
        quantiser = train_quantiser(
            examples,
            model.phones,
            SAMPLE_RATE,
            replace(plan, seed=seed),
            device=device,
            checkpoint=work / f"{name}.checkpoint",
            on_step=report,
        )
        model = replace(model, quantiser=quantiser)
    quantiser.save(output)


def write_corpus(recordings: list[Recording], folder: Path) -> None:
    """Write a Kaldi-style folder that points at the recordings."""
    folder.mkdir(parents=True, exist_ok=True)
    columns = {
        "wav.scp": [recording.path for recording in recordings],
        "utt2spk": [recording.speaker for recording in recordings],
        "text": [plain_words(str(recording.text)) for recording in recordings],
    }
    for name, values in columns.items():
        lines = (f"{recording.id} {value}\n" for recording, value in zip(recordings, values, strict=True))
        with atomic_path(folder / name) as draft:
            draft.write_text("".join(lines), encoding="utf-8")


def plain_words(text: str) -> str:
    """Return English text in lower case and without punctuation."""
    return " ".join(re.findall("[a-z']+", text.lower().replace("’", "'")))


def with_transcripts(recordings: list[Recording], path: Path, device: str) -> list[Recording]:
    """Return the recordings that have a text, their own or Whisper's, which is kept at `path`."""
    heard = json.loads(read_text(path)) if path.exists() else {}
    if unheard := [recording for recording in recordings if recording.text is None and recording.id not in heard]:
        dtype, batch_size = (torch.float16, 384) if device == "cuda" else (torch.float32, 8)
        whisper = WhisperForConditionalGeneration.from_pretrained(WHISPER).to(device, dtype)
        clips = list(ordered_map(speech_of, unheard))
        texts = transcribe_clips(clips, whisper, WhisperProcessor.from_pretrained(WHISPER), batch_size)
        heard |= {recording.id: text for recording, text in zip(unheard, texts, strict=True)}
        with atomic_path(path) as draft:
            draft.write_text(json.dumps(heard))
    labelled = (recording._replace(text=recording.text or heard.get(recording.id)) for recording in recordings)
    return [recording for recording in labelled if recording.text]


def best_examples(recordings: list[Recording], labeller: Labeller) -> list[Example]:
    """Align every corpus, and drop the share of each that fits its text worst."""

    def example_of(recording: Recording) -> Example | None:
        return labeller.example(speech_of(recording), str(recording.text))

    kept = []
    for corpus, percent in DROPPED_PERCENT.items():
        own = (recording for recording in recordings if recording.corpus == corpus)
        if examples := list(filter(None, ordered_map(example_of, own))):
            least_fit = np.percentile([example.fit for example in examples], percent)
            kept += [example._replace(weight=WEIGHTS[corpus]) for example in examples if example.fit >= least_fit]
    return kept


def report(n_done: int, n_steps: int, entropy: float) -> None:
    if n_done % 500 == 0:
        click.echo(f"step {n_done} of {n_steps}: cross-entropy {entropy:.3f}")


if __name__ == "__main__":
    command()
