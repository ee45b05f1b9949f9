from pathlib import Path

import pytest

from cortivox.engine.batch.corpus import Utterance, find_utterances, read_corpus
from cortivox.errors import InputError


def make(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode())
    return folder


def test_a_folder_is_searched_recursively_for_audio_alone(tmp_path):
    make(tmp_path, dict.fromkeys(["b.WAV", "a.b.mp3", "notes.txt", "._b.wav", "x/y/a.flac", ".git/c.wav"], ""))
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    assert [utterance.id for utterance in find_utterances(tmp_path)] == ["a.b", "b", "x/y/a"]


def test_a_folder_without_audio_is_a_failed_input(tmp_path):
    (utterance,) = find_utterances(tmp_path)
    assert "holds no audio files" in utterance.error


@pytest.mark.parametrize(
    "resave",
    [str, lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n"), lambda t: "\n" + t.replace("\n", " \t\n\n")],
)
def test_a_data_folder_reads_the_same_however_it_was_saved(tmp_path, resave):
    files = {"wav.scp": "a audio/my talk.wav\nb\t/b.wav\n", "text": "B\tsecond one\nA first\n", "utt2spk": "a ann\n"}
    make(tmp_path, {name: resave(text) for name, text in files.items()})
    assert read_corpus(tmp_path) == read_corpus(tmp_path / "wav.scp")
    assert read_corpus(tmp_path) == [
        Utterance("a", str(tmp_path / "audio/my talk.wav"), "first", "ann"),
        Utterance("b", "/b.wav", "second one", "b"),
    ]


def test_faulty_entries_fail_alone_and_pipelines_never_run(tmp_path):
    make(tmp_path, {"wav.scp": f"a touch {tmp_path}/ran |\nb\nc c.wav\nd d.wav", "text": "a x\nb x\nc x"})
    a, b, c, d = (utterance.error for utterance in read_corpus(tmp_path))
    assert "shell pipeline" in a and "no path" in b and c is None and "no line for d" in d
    assert not (tmp_path / "ran").exists()


def test_segments_name_parts_of_recordings(tmp_path):
    make(tmp_path, {"wav.scp": "r r.wav", "segments": "a r 0.5 2\nb r 2 -1\nc r 3 1\nd q 0 1\ne r 1\nf r nan 1"})
    a, b, *faulty = find_utterances(tmp_path)
    assert (a.id, Path(a.path).name, a.start, a.end, b.start, b.end) == ("a", "r.wav", 0.5, 2, 2, None)
    assert [f"segments: {utterance.id} " in utterance.error for utterance in faulty] == [True] * 4


def test_a_repeated_id_is_refused_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"wav\.scp, line 3: the id 'a'"):
        read_corpus(make(tmp_path, {"wav.scp": "a a.wav\n\na b.wav", "text": "a x"}))


def test_transcripts_are_found_beside_the_audio(tmp_path):
    make(tmp_path, {"ann/a.wav": "", "ann/a.txt": "One.\nTwo.\n", "bob/b.wav": "", "bob/b.lab": "three", "c.wav": ""})
    c, a, b = read_corpus(tmp_path)
    assert (a.text, a.speaker, b.text, b.speaker) == ("One.\nTwo.", "ann", "three", "bob")
    assert "no .txt or .lab" in c.error
    with pytest.raises(InputError, match="not a corpus"):
        read_corpus(tmp_path / "c.wav")


def test_a_faulty_table_of_speakers_is_only_a_warning(tmp_path, caplog):
    for name, text in {"wav.scp": "a a.wav", "text": "a yes", "utt2spk": "a ann\na bob"}.items():
        (tmp_path / name).write_text(text)
    assert [(utterance.text, utterance.speaker) for utterance in read_corpus(tmp_path)] == [("yes", "a")]
    assert "utt2spk, line 2" in caplog.text


def test_a_path_starts_from_the_listing_or_else_from_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path, {"data/wav.scp": "a a.wav\nb b.wav", "a.wav": "", "data/a.wav": "", "b.wav": ""}))
    assert [Path(utterance.path) for utterance in find_utterances("data")] == [Path("data/a.wav"), Path("b.wav")]


def test_a_segment_may_name_its_channel_from_zero(tmp_path):
    a, *faulty = find_utterances(make(tmp_path, {"wav.scp": "r r.wav", "segments": "a r 0 1 1\nb r 0 1 -1\nc r 0 1 x"}))
    assert a.selection.channel == 2 and ["a channel from 0" in utterance.error for utterance in faulty] == [True] * 2


MANIFEST = """{"audio_filepath": "ann/1.wav", "duration": 2, "text": "one", "speaker": 7}
{"audio_filepath": "bob/1.wav", "text": "zwölf"}
{"audio_filepath": "/long.wav", "offset": 0, "duration": 1.5, "text": ""}
{"audio_filepath": "/long.wav", "offset": 1.5, "duration": null, "text": "four"}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \n\n"])
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    (tmp_path / "set.JSON").write_bytes(MANIFEST.replace("\n", line_end).encode(encoding))
    assert read_corpus(tmp_path / "set.JSON") == list(find_utterances(tmp_path / "set.JSON"))
    assert read_corpus(tmp_path / "set.JSON") == [
        Utterance("ann/1", str(tmp_path / "ann/1.wav"), "one", "7", 0, 2),
        Utterance("bob/1", str(tmp_path / "bob/1.wav"), "zwölf", "bob/1"),
        Utterance("long-00000000", "/long.wav", "", "long-00000000", 0, 1.5),
        Utterance("long-00001500", "/long.wav", "four", "long-00001500", 1.5),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("[" * 100_000, "JSON object"),
        ('{"path": "a.wav"}', "audio_filepath"),
        ('{"audio_filepath": "a.wav"}', "text"),
        ('{"audio_filepath": "a.wav", "text": "", "offset": NaN}', "offset"),
        ('{"audio_filepath": "a.wav", "text": "", "duration": "long"}', "duration"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_line_of_a_manifest_fails_alone(tmp_path, line, cause):
    make(tmp_path, {"some.jsonl": MANIFEST + line, "none.jsonl": line})
    *good, bad = read_corpus(tmp_path / "some.jsonl")
    assert not any(utterance.error for utterance in good) and "line 5: " in bad.error and cause in bad.error
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        read_corpus(tmp_path / "none.jsonl")
