"""Model-labelled transcripts for the clips that have none, by Whisper."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

WHISPER = "openai/whisper-small"

_PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
_MOST_TOKENS = 40  # a Common Voice sentence has at most 14 words; more is a loop
_LEAST_LOG_PROBABILITY = -0.6  # the mean over tokens


@torch.inference_mode()
def transcribe_clips(
    clips: Sequence[np.ndarray], whisper: WhisperForConditionalGeneration, processor: WhisperProcessor, batch_size: int
) -> Iterator[str | None]:
    """Yield each clip's greedy transcript, or None where Whisper is unsure or does not stop."""
    tokenizer = processor.tokenizer
    prompt = torch.tensor(tokenizer.convert_tokens_to_ids(_PROMPT), device=whisper.device)
    banned = torch.tensor(whisper.generation_config.suppress_tokens, device=whisper.device)
    for first in range(0, len(clips), batch_size):
        features = _log_mels(clips[first : first + batch_size], processor, whisper.device).to(whisper.dtype)
        encoded, cache = whisper.model.encoder(features), None
        tokens = latest = prompt.expand(len(features), -1)
        totals, lengths = torch.zeros(2, len(features), device=whisper.device)
        running = torch.ones_like(totals, dtype=torch.bool)
        while running.any() and tokens.shape[1] < len(prompt) + _MOST_TOKENS:
            output = whisper(encoder_outputs=encoded, decoder_input_ids=latest, past_key_values=cache, use_cache=True)
            best = output.logits[:, -1].float().index_fill(1, banned, -torch.inf).log_softmax(1).max(1)
            totals, lengths = totals + best.values * running, lengths + running
            latest, cache = best.indices.where(running, tokenizer.eos_token_id)[:, None], output.past_key_values
            tokens, running = torch.hstack([tokens, latest]), latest[:, 0] != tokenizer.eos_token_id
        sure = ~running & (totals / lengths > _LEAST_LOG_PROBABILITY)
        texts = tokenizer.batch_decode(tokens.tolist(), skip_special_tokens=True)
        yield from (text.strip() if keep else None for text, keep in zip(texts, sure.tolist(), strict=True))


def _log_mels(clips: Sequence[np.ndarray], processor: WhisperProcessor, device: torch.device) -> torch.Tensor:
    """Whisper's features, padded to 30 s on the device; the library pads and copies on the host, far more slowly."""
    extractor = processor.feature_extractor
    samples = torch.zeros(len(clips), extractor.n_samples, device=device)
    for row, clip in zip(samples, clips, strict=True):
        row[: len(clip)] = torch.tensor(clip[: len(row)])
    window = torch.hann_window(extractor.n_fft, device=device)
    power = torch.stft(samples, extractor.n_fft, extractor.hop_length, window=window, return_complex=True).abs() ** 2
    logs = (torch.tensor(extractor.mel_filters.T).to(power) @ power[..., :-1]).clamp(min=1e-10).log10()
    return logs.maximum(logs.amax((1, 2), keepdim=True) - 8) / 4 + 1
