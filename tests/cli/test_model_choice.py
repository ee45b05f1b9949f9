import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from cortivox import Aligner, InputError, KeywordSpotter, Recognizer, read_samples
from cortivox.cli import transcribe


@pytest.fixture
def sample(request):
    return str(request.config.rootpath / "samples" / "sample.flac")


def test_the_environment_names_the_default_model(sample):
    def run(*arguments):
        return CliRunner().invoke(transcribe.command, [sample, *arguments], env={"CORTIVOX_MODEL": "missing.model"})

    assert "missing.model" in str(run().exception)
    assert run("--model", "en-us").exit_code == 0


def test_the_summary_names_parakeet_only_if_many_words_seem_wrong(sample, tmp_path):
    speech = read_samples(sample, 16000)
    soundfile.write(tmp_path / "two.wav", (speech + np.roll(speech, 20000)) / 2, 16000)
    clear, overlapping = (CliRunner().invoke(transcribe.command, [path]) for path in (sample, f"{tmp_path}/two.wav"))
    assert "parakeet" not in clear.output and "--model parakeet" in overlapping.output


@pytest.mark.parametrize("task", [Recognizer, Aligner, lambda **given: KeywordSpotter("go", **given)])
def test_a_model_refuses_another_language(task):
    with pytest.raises(InputError, match="model of 'en', not of 'de'; use parakeet"):
        task(language="de")
    with pytest.raises(InputError, match="expected a code"):
        task(language="German")
    assert task(language="EN-us").sample_rate == 16000
