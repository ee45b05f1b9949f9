"""Adds CMU's model files to our wheel, for a Python that pocketsphinx has no wheel for.

Building that package would need a C compiler. Its data files are the same for every Python, so pip fetches the wheel
for another, and none of its code is kept.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.requirements import Requirement

_WHEEL = ["pocketsphinx==5.1.1", "--python-version=3.13", "--platform=manylinux2014_x86_64", "--only-binary=:all:"]


class ModelFiles(BuildHookInterface):
    """Does nothing where pocketsphinx is a dependency."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Fetch the files, and list them for the wheel."""
        self._folder = tempfile.TemporaryDirectory()
        required = map(Requirement, self.metadata.core.dependencies)
        if any(each.name == "pocketsphinx" and each.marker.evaluate() for each in required):
            return
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-user", "--no-compile"]
        subprocess.run([*pip, "--target", self._folder.name, *_WHEEL], check=True)
        (licence,) = Path(self._folder.name).glob("pocketsphinx-*.dist-info/licenses")
        files = {Path(self._folder.name, "pocketsphinx", "model", "en-us"): "model/en-us", licence: "licenses"}
        listed = build_data["force_include_editable" if version == "editable" else "force_include"]
        listed.update({str(source): f"cortivox_cmu/{name}" for source, name in files.items()})

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        """Delete what was fetched."""
        self._folder.cleanup()
