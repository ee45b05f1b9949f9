"""Downloads from the Hugging Face hub. Its library starts afresh in each process, so unfinished files are kept here."""

import errno
import hashlib
import logging
import shutil
from pathlib import Path
from typing import Any

from cortivox.errors import ModelError
from cortivox.models.cache import cache_folder

_WORTH_A_NOTICE = 10**7  # bytes
_SHA256_DIGITS = 64  # the tag of a large file is its checksum

_log = logging.getLogger(__name__)


def hub_file(repository: str, revision: str, name: str) -> Path | None:
    """Return a file of a model, or None if it has none of that name. One that is already here is not asked for."""
    import huggingface_hub as hub
    from filelock import FileLock
    from huggingface_hub.errors import EntryNotFoundError

    target = cache_folder() / "downloads" / f"{repository.replace('/', '--')}--{revision}" / name
    if (shared := hub.try_to_load_from_cache(repository, name, revision=revision)) is not None:
        return Path(shared) if isinstance(shared, str) else None  # the library also remembers what does not exist
    try:
        if not target.is_file():
            address = hub.hf_hub_url(repository, name, revision=revision)
            remote = hub.get_hf_file_metadata(address)
            target.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(target.with_name(f"{name}.lock")):
                if not target.is_file():  # another process may have got it meanwhile
                    _download(repository, address, remote, target)
    except EntryNotFoundError:
        return None
    except ModelError:
        raise
    except Exception as error:  # the library raises many kinds, which differ between its versions
        raise ModelError(f"{repository}: cannot download {name}: {_advice(error, target.parent)}") from error
    return target


def _download(repository: str, address: str, remote: Any, target: Path) -> None:
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers

    unfinished = target.with_name(f"{target.name}.unfinished")
    with unfinished.open("a+b") as file:
        if (missing := remote.size - file.tell()) > shutil.disk_usage(target.parent).free:
            raise OSError(errno.ENOSPC, f"no room for {missing / 1e9:.1f} GB")
        if remote.size >= _WORTH_A_NOTICE:
            _log.warning(
                "Downloading %s, once: %.1f GB to %s. Delete that folder after this run to free the space; "
                "a converted copy of a quarter of the size stays in %s.",
                *(repository, missing / 1e9, target.parent, cache_folder()),
            )
        if missing > 0:
            http_get(address, file, resume_size=file.tell(), headers=build_hf_headers(), expected_size=remote.size)
        size = file.tell()
        file.seek(0)
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    if size != remote.size or (len(remote.etag) == _SHA256_DIGITS and checksum != remote.etag):
        unfinished.unlink()
        raise ModelError(f"{repository}: {target.name} arrived damaged; run the same command to download it again")
    unfinished.replace(target)


def _advice(error: Exception, folder: Path) -> str:
    from huggingface_hub.errors import RepositoryNotFoundError

    if isinstance(error, RepositoryNotFoundError):
        return "the hub has no such model, or it is private; check the name"
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
        return f"{folder}: {error.strerror}; make room there, or set CORTIVOX_CACHE to another folder"
    cause = " ".join(str(error).split())[:200] or type(error).__name__
    return f"{cause}; check the network and run the same command again, which goes on where this one stopped"
