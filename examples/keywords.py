"""Where phrases are said in a folder of recordings."""

from cortivox import KeywordSpotter

spotter = KeywordSpotter(["Thursday morning", "5 minutes", "small company", "smart mirror"])
for result in spotter.spot_many(["samples/corpus"]):
    for hit in result.words:
        print(f"{result.path}  {hit.start:.2f} to {hit.end:.2f} s  {hit.confidence:.2f}  {hit.word}")
