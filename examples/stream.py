"""Live recognition. A file stands in for the microphone; any source of chunks will do."""

import soundfile

from cortivox import Recognizer

with soundfile.SoundFile("samples/sample.flac") as microphone:
    stream, guess = Recognizer().stream(sample_rate=microphone.samplerate), ""
    for chunk in microphone.blocks(microphone.samplerate // 10, dtype="int16"):
        for result in stream.feed(chunk):
            print("final:  ", result.text)
        if stream.partial not in (guess, ""):
            print("partial:", guess := stream.partial)
for result in stream.finish():
    print("final:  ", result.text)
