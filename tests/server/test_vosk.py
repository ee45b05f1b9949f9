import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from cortivox import Recognizer, read_samples

SAMPLES = Path(__file__).parents[2] / "samples"
EOF = '{"eof" : 1}'


def pcm_of(*names, rate=16000):
    samples = np.concatenate([np.pad(read_samples(SAMPLES / name, rate), (0, rate)) for name in names])
    return (samples * 32767).astype("<i2").tobytes()


def answers(server, pcm, size=4000, **config):
    with connect(server.ws) as socket:
        socket.send(json.dumps({"config": config}))
        chunks = [*(pcm[first : first + size] for first in range(0, len(pcm), size)), EOF]
        found = [socket.send(chunk) or json.loads(socket.recv()) for chunk in chunks]
        assert list(socket) == []
        return found


def text_of(answers):
    return " ".join(answer["text"] for answer in answers if answer.get("text"))


@pytest.mark.parametrize(("size", "rate"), [(4000, 16000), (1601, 44100), (390_000, 16000)])
def test_the_words_and_times_are_those_of_a_stream(server, size, rate):
    pcm, stream = pcm_of("corpus/01.flac", "corpus/02.flac", "command.flac", rate=rate), Recognizer().stream(rate)
    wanted = [word.to_dict() for result in stream.feed(pcm) + stream.finish() for word in result.words]
    found = answers(server, pcm, size, sample_rate=rate)
    words = [word for answer in found for word in answer.get("result", [])]
    assert [{"confidence": word.pop("conf"), **word} for word in words] == wanted
    assert size > 4000 or any(answer.get("partial", "").startswith("the children") for answer in found)


def test_a_client_that_states_no_rate_gets_vosks_own(server):
    assert "kitchen" in text_of(answers(server, pcm_of("command.flac", rate=8000)))


def test_a_phrase_list_allows_any_sequence_of_its_words(server):
    phrases = ["light kitchen the off on turn", 'say "12\\" <now>;']
    found = answers(server, pcm_of("command.flac"), sample_rate=16000, phrase_list=phrases, words=0)
    assert text_of(found) == "turn on the kitchen light" and not any("result" in answer for answer in found)


def test_unk_stands_for_other_speech(server):
    phrases = ["turn on the kitchen light", "[unk]"]
    found = answers(server, pcm_of("corpus/02.flac", "command.flac"), sample_rate=16000, phrase_list=phrases)
    assert text_of(found).startswith(("[unk]", "the [unk]")) and text_of(found).endswith(phrases[0])


def test_alternatives_take_the_place_of_the_text(server):
    found = answers(server, pcm_of("corpus/02.flac"), sample_rate=16000, max_alternatives=3, model="/nowhere")
    best, *others = next(answer["alternatives"] for answer in found if "alternatives" in answer)
    assert best["text"].startswith("the children") and 0 < best["confidence"] <= 1 and 0 < len(others) < 3


def test_after_a_reset_the_times_go_on(server):
    pcm = pcm_of("command.flac")[:-32000]
    with connect(server.ws) as socket:
        socket.send('{"config" : {"sample_rate" : 16000}}')
        _, first, _, second = (socket.send(m) or json.loads(socket.recv()) for m in (pcm, '{"reset" : 1}', pcm, EOF))
    assert second["result"][0]["start"] == pytest.approx(first["result"][0]["start"] + len(pcm) / 32000, abs=1e-3)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("hello", 1008),
        ("[" * 100_000, 1008),
        ('{"config": 3}', 1008),
        ('{"config": {"sample_rate": NaN}}', 1008),
        ('{"config": {"phrase_list": "/etc/hostname"}}', 1008),
        ('{"config": {"max_alternatives": 1e9}}', 1008),
        (bytes(500_000), 1009),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_closes_the_connection_with_its_cause(server, message, code):
    with pytest.raises(ConnectionClosed) as caught, connect(server.ws) as socket:
        socket.send(message)
        socket.send(bytes(2))
        socket.recv()
    assert caught.value.rcvd is None or (caught.value.rcvd.code == code and caught.value.rcvd.reason)
    assert caught.value.rcvd or code == 1009  # the rest of a large message may reset the connection first


def test_one_stream_too_many_is_told_to_try_again(server):
    with ExitStack() as stack:
        sockets = [stack.enter_context(connect(server.ws)) for _ in range(server.service.limits.streams + 1)]
        with pytest.raises(ConnectionClosed, match="1013"):
            sockets[-1].recv()


def test_an_idle_client_gets_its_last_words(impatient):
    with connect(impatient.ws) as socket:
        socket.send(pcm_of("command.flac", rate=8000)[:-16000])
        assert "kitchen" in text_of(map(json.loads, socket)) and socket.close_code == 1001
