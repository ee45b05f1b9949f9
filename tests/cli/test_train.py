import shutil
from pathlib import Path

import numpy as np
import soundfile
from click.testing import CliRunner

from cortivox.cli.main import cli

CORPUS = Path(__file__).parents[2] / "samples" / "corpus"


def test_bad_utterances_are_listed_and_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr("cortivox.engine.training.work_folder._FEWEST_SHARD_WORDS", 1)  # some shards hold nothing good
    corpus = Path(shutil.copytree(CORPUS, tmp_path / "corpus"))
    texts = {"empty": " ", "long": "the garden " * 50, "foreign": "please 你好", "broken": "home", "silent": "home"}
    for name, text in texts.items():
        shutil.copy(CORPUS / "01.flac", corpus / f"{name}.flac")
        (corpus / f"{name}.txt").write_text(text, encoding="utf-8")
    shutil.copy(CORPUS / "01.flac", corpus / "textless.flac")
    (corpus / "broken.flac").write_text("no audio")
    soundfile.write(corpus / "silent.flac", np.zeros(32000), 16000)
    (corpus / "01.txt").write_text("Pleaze call me when you get home.")

    run = CliRunner().invoke(cli, ["train", str(corpus), "-o", str(tmp_path / "model")], catch_exceptions=False)
    reasons = dict(
        line.strip().split(": ", 1) for line in run.stderr.splitlines() if line.startswith("  ") and ": " in line
    )
    expected = {
        "empty": "empty",
        "long": "too short",
        "foreign": "你好",
        "broken": "broken.flac",
        "silent": "no speech",
    }
    assert run.exit_code == 0 and not run.stdout and "no .txt" in reasons.pop("textless")
    assert reasons.keys() == expected.keys() and all(expected[name] in reasons[name] for name in expected)
    assert "by rule: pleaze" in run.stderr and "on 12 utterances" in run.stderr and "####" in run.stderr
