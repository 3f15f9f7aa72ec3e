"""Objects in S3, Google Cloud Storage or Azure, or on a web server."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import IO, Any

from .._errors import InputError, require_extra
from .._report.text import without_secrets
from .addresses import WILDCARD, Member, is_hidden
from .folders import DELTA_MARK, VERSIONED, natural_order, versioned
from .frame import File
from .servers import CONNECT_SECONDS

_SUFFIX = re.compile(r"(^|/)[^/=]*\.[a-z]\w*$", re.IGNORECASE)
SCHEMES = "s3", "s3a", "gs", "az", "abfs", "abfss", "adl", "http", "https"


class Store:
    """The bucket of an address. `key` is the rest, and `root` is its part before any wildcard."""

    def __init__(self, address: str, file: File, seconds: float) -> None:
        require_extra("cloud", "Reading from an object store or a web server")
        from obstore.store import from_url

        scheme, _, rest = address.partition("://")
        bucket, _, key = rest.partition("/")
        self.label, self.top = without_secrets(address), f"{scheme}://{bucket}"
        self.is_web = scheme.startswith("http")
        self.key = "" if self.is_web else key.strip("/")
        self.root = (
            self.key[: found.start()].rpartition("/")[0] if (found := WILDCARD.search(self.key)) else self.key
        )
        if not self.is_web and (":" in bucket or re.search(r"\?[^/]*=", key)):
            raise InputError(
                f"The address of {file} holds settings. Give those in the store's usual variables."
            )
        waits = {"connect_timeout": CONNECT_SECONDS, "read_timeout": seconds, "timeout": 24 * 3600}
        settings: dict[str, Any] = {
            "client_options": {"allow_http": True} | {k: timedelta(seconds=s) for k, s in waits.items()},
            "retry_config": {"max_retries": 3, "retry_timeout": timedelta(seconds=min(seconds, 5))},
        }
        if scheme.startswith("s3") and not os.environ.get("AWS_SKIP_SIGNATURE"):
            settings["credential_provider"] = _aws_credentials(file)
        self.bucket = from_url(address if self.is_web else self.top, **settings)

    def is_delta(self) -> bool:
        return self.key == self.root and not self.is_object and self._has(self.key, DELTA_MARK)

    @cached_property
    def is_object(self) -> bool:
        if self.is_web or not self.key or self.key != self.root:
            return self.is_web
        from obstore.exceptions import PermissionDeniedError

        # S3 does not tell a user who may list only some folders that there is no such object.
        with suppress(FileNotFoundError, PermissionDeniedError):
            return self.bucket.head(self.key)["size"] > 0  # An empty object may mark a folder.
        return False

    def _has(self, folder: str, mark: str) -> bool:
        """Whether a folder has an object that matches `mark`."""
        from obstore.exceptions import BaseError

        try:
            found = self._keys(str(PurePosixPath(folder, mark).parent))
            return any(PurePosixPath(key).match(mark) for key in found)
        except BaseError as error:
            # A user may be allowed to list only the folder that was asked for.
            if "403 Forbidden" not in str(error):
                raise
            return False

    def _keys(self, folder: str) -> Iterator[str]:
        """Yield the objects below a folder. An empty one marks a folder, unless it has a file's suffix."""
        entries = (entry for page in self.bucket.list(folder or None) for entry in page)
        return (entry["path"] for entry in entries if entry["size"] or _SUFFIX.search(entry["path"]))

    def members(self) -> list[Member]:
        if self.is_object:
            return [Member(self.label, "", partial(self._downloaded, self.key))]
        if not (paths := self._matching()):
            raise InputError(f"There is nothing at {self.label}. Check the address.")
        keys = {str(PurePosixPath(self.root, path)): os.path.dirname(path) for path in paths}
        return [Member(f"{self.top}/{key}", keys[key], partial(self._downloaded, key)) for key in keys]

    def _matching(self) -> list[str]:
        """Return the objects below the key, or those that match it, by their paths from the root."""
        every = [PurePosixPath(key) for key in self._keys(self.root)]
        pattern = PurePosixPath(self.key).relative_to(self.root).parts
        parents = {parent for key in every for parent in key.parents}  # Spark's folders end in .parquet.
        paths = [key.relative_to(self.root) for key in every if key not in parents]
        matching = [path for path in paths if _matches(path.parts, pattern)]
        root = PurePosixPath(self.root)
        used = {folder for path in matching for folder in (root / path).parents}
        for kind, mark in VERSIONED.items():
            above = [folder for folder in root.parents if self._has(str(folder), mark)]
            within = [key.parents[1] for key in every if key.match(mark) and key.parents[1] in used]
            if folders := above or within:
                raise versioned(f"{self.top}/{folders[0]}", kind)
        return sorted((str(path) for path in matching if not is_hidden(path.parts)), key=natural_order)

    @contextmanager
    def _downloaded(self, key: str) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile() as copy:
            copy.writelines(self.bucket.get(key).stream())
            copy.seek(0)
            yield copy


def _aws_credentials(file: File) -> Any:
    """Only boto3 knows every place where they may be, such as a profile or a single sign-on."""
    from boto3 import Session
    from obstore.auth.boto3 import Boto3CredentialProvider

    if (session := Session()).get_credentials() is None:
        raise InputError(
            f"There are no AWS credentials for {file}. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY. For a public bucket, set AWS_SKIP_SIGNATURE=true."
        )
    return Boto3CredentialProvider(session)


def _matches(steps: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """Whether a path matches a glob, or lies in a folder that does."""
    if not (steps and pattern):
        return not pattern
    if pattern[0] == "**":
        return _matches(steps, pattern[1:]) or _matches(steps[1:], pattern)
    return fnmatchcase(steps[0], pattern[0]) and _matches(steps[1:], pattern[1:])
