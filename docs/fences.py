"""Fences the examples in docstrings, which Markdown would take for quotations. `mkdocs.yml` loads this."""

import re
from typing import Any

import griffe

_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class FenceExamples(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = obj.docstring.value.replace("Example:\n", "Example:\n\n")  # indented code needs a blank line
            obj.docstring.value = _EXAMPLE.sub("```pycon\n\\g<0>\n```", text)
