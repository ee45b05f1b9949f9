"""Writing a result as SubRip or WebVTT."""

import html
import re

from cortivox.engine.results.cues import cues
from cortivox.engine.results.record import AnyRecord

# SubRip has no escapes. An invisible word joiner keeps players from reading these as markup or as a time line.
_MARKUP_START = re.compile(r"[<{\\]|--(?=>)")


def subtitles(result: AnyRecord, kind: str) -> str:
    """Return a whole subtitle file of the kind "srt" or "vtt"."""
    import pysubs2

    document = pysubs2.SSAFile()
    for cue in cues(result):
        text = r"\N".join(cue.lines if cue.markup == kind else (_escaped(line, kind) for line in cue.plain_lines()))
        document.append(pysubs2.SSAEvent(start=round(1000 * cue.start), end=round(1000 * cue.end), text=text))
    return document.to_string(kind, keep_ssa_tags=True)


def _escaped(line: str, kind: str) -> str:
    return _MARKUP_START.sub("\\g<0>\u2060", html.escape(line, quote=False) if kind == "vtt" else line)
