"""A warehouse at an fsspec URL. In an S3 bucket, a lock is a lease that fences its holder's writes."""

from __future__ import annotations

import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from typing import IO, TYPE_CHECKING

from warehouse.errors import SpendlakeError
from warehouse.remote_folder import RemoteFolder
from warehouse.store import Store

if TYPE_CHECKING:
    from warehouse.bucket import Bucket
    from warehouse.lease import Lease

_READS_AT_ONCE = 16
_SPILL_ABOVE_BYTES = 2**22


class RemoteStore(Store):
    def __init__(self, location: str) -> None:
        scheme, _, path = location.strip().partition("://")
        self.location = re.sub(r"://.*@", "://", location.strip(), count=1).partition("?")[0].rstrip("/")
        self._files: Bucket | RemoteFolder
        self._lease: Lease | None = None
        if scheme.lower() in ("s3", "s3a"):
            self._files = _open_bucket(path)
        else:
            with self._explained("open"):
                self._files = RemoteFolder(location)

    def read(self, key: str) -> bytes | None:
        with self._explained(f"read {key} in"):
            return self._files.read(key)

    def write(self, key: str, data: bytes) -> None:
        with self._explained(f"write {key} to"):
            (self._lease or self._files).write(key, data)

    def delete(self, key: str) -> None:
        with self._explained(f"delete {key} from"):
            (self._lease or self._files).delete(key)

    def sizes(self, prefix: str) -> dict[str, int]:
        with self._explained(f"list {prefix}/ in"):
            sizes = self._files.sizes(prefix)
        # Consoles leave markers for folders, and a copy of a local warehouse brings its temporary files.
        return {key: sizes[key] for key in sorted(sizes) if not re.search(r"/(\.|_tmp/|$)", key)}

    @contextmanager
    def lock(self, name: str) -> Iterator[Store]:
        if isinstance(self._files, RemoteFolder):
            with self._files.lock(name):
                yield self
            return
        from warehouse.lease import Lease, LeaseLostError

        fenced = copy(self)
        fenced._lease = lease = Lease(self._files, name)
        with self._explained("lock"):
            lease.acquire()
        try:
            yield fenced
        finally:
            # Whatever else went wrong came of reading files that the successor was replacing.
            if not lease.release():
                raise LeaseLostError(name)

    def snapshots(self, keys: Iterable[str]) -> dict[str, IO[bytes]]:
        keys = list(keys)
        with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
            streams = zip(keys, threads.map(self._snapshot, keys), strict=True)
            return {key: stream for key, stream in streams if stream is not None}

    def _snapshot(self, key: str) -> IO[bytes] | None:
        """A large file waits on disk, so that a scan of a table does not hold all of it in memory."""
        data = self.read(key)
        if data is None or len(data) <= _SPILL_ABOVE_BYTES:
            return None if data is None else io.BytesIO(data)
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.write(data)
        file.seek(0)
        return file

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = str(error.strerror or error).rstrip(".")
            remedy = "Check the credentials and their policy" if isinstance(error, PermissionError) else "Fix that"
            raise SpendlakeError(
                f"Cannot {action} the warehouse at {self.location}: {cause}. {remedy} and run again."
            ) from error


def _open_bucket(path: str) -> Bucket:
    if "@" in path.partition("/")[0] or re.match(r"[^/]*:.*@", path) or not path.strip("/"):
        raise SpendlakeError("Write the warehouse as s3://BUCKET/FOLDER. Credentials go in the usual AWS settings.")
    try:
        from warehouse.bucket import Bucket
    except ImportError:
        raise SpendlakeError(
            "A warehouse in S3 needs the s3 extra. Install spendlake again as `spendlake[s3]`."
        ) from None
    return Bucket(path)
