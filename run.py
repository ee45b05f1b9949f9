"""Runs Cortivox from a checkout, on a machine that has only Python and pip.

    python3 run.py transcribe samples/sample.flac    any cortivox command
    python3 run.py test [PYTEST OPTIONS]             the tests, on several cores; -n0 for one
    python3 run.py benchmark [NAME...]               the benchmarks
    python3 run.py setup [EXTRA...]                  only install, with extras such as cluster or neural

The first run makes the virtual environment .venv beside this file and installs into it.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST_PYTHON = (3, 11)


def install(extras: "list[str]") -> None:
    """Install the project and these extras, unless that was done for this pyproject.toml in this place."""
    version = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    stamps = [ENVIRONMENT / f"installed-{part}-{version}" for part in ["base", *extras]]
    if PYTHON.exists() and all(stamp.exists() for stamp in stamps):
        return
    print(f"Installing into {ENVIRONMENT}; this happens once, and takes a minute or two.", file=sys.stderr, flush=True)
    if not PYTHON.exists() or not PYTHON.with_name("pip.exe" if os.name == "nt" else "pip").exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    project = f".[{','.join(extras)}]" if extras else "."
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", project]
    pip.append("--prefer-binary")  # an older wheel needs no compiler
    subprocess.run(pip, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
    for stamp in stamps:
        stamp.touch()


def hand_over(module: str, arguments: "list[str]") -> None:
    """Become `python -m module` in the environment, so that signals and the exit status are its own."""
    call = [str(PYTHON), "-m", module, *arguments]
    if os.name == "nt":
        sys.exit(subprocess.call(call))
    os.execv(PYTHON, call)


def main(arguments: "list[str]") -> None:
    """Do what the first argument names."""
    if not arguments:
        sys.exit(__doc__)
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"Cortivox needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if arguments[0] == "setup":
        install(arguments[1:])
    elif arguments[0] == "test":
        install(["test"])
        os.chdir(ROOT)
        hand_over("pytest", ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *arguments[1:]])
    elif arguments[0] == "benchmark":
        install(["kernel-benchmark" if arguments[1:2] == ["kernels"] else "benchmarks"])
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        hand_over("benchmarks", arguments[1:])
    else:
        install([])
        hand_over("cortivox", arguments)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"Setting up {ENVIRONMENT} failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
