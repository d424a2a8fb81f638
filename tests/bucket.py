"""A stand-in for an object store, kept in a folder. Importing this registers it with Beam.

As in a real one, there are no folders, an object appears when it is closed, and a rename is a copy
of one object and then a delete. Every folder is listed as a marker, an empty object whose name ends
in a slash, as Google's store lists those that TensorFlow or its console made. Deleting such a name
deletes all that is under it.

TensorFlow cannot read `bucket://`, as it cannot read `s3://`. It can read `file://`, as it can
`gs://`.
"""

import io
import os
import shutil
import uuid
from pathlib import Path

from apache_beam.io.filesystem import BeamIOError, CompressionTypes, FileMetadata, FileSystem


def on_disk(path):
    return Path(path.partition("://")[2])


class Upload(io.BytesIO):
    def __init__(self, path):
        super().__init__()
        self._path = on_disk(path)

    def close(self):
        if not self.closed:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            partial = self._path.with_name(f"{uuid.uuid4().hex}.uploading")
            partial.write_bytes(self.getvalue())
            os.replace(partial, self._path)
        super().close()


class Bucket(FileSystem):
    @classmethod
    def scheme(cls):
        return "bucket"

    def join(self, basepath, *paths):
        for path in paths:
            basepath = f"{basepath.rstrip('/')}/{path.lstrip('/')}"
        return basepath

    def split(self, path):
        return tuple(path.rsplit("/", 1))

    def has_dirs(self):
        return False

    def mkdirs(self, path):
        pass

    def _list(self, prefix):
        start = prefix.partition("://")[2]
        for folder, _, names in os.walk(os.path.dirname(start)):
            for path in (os.path.join(folder, name) for name in ["", *names]):
                if path.startswith(start) and not path.endswith(".uploading"):
                    try:
                        yield self.metadata(f"{self.scheme()}://{path}")
                    except FileNotFoundError:
                        continue

    def create(self, path, mime_type="", compression_type=CompressionTypes.AUTO):
        return Upload(path)

    def open(self, path, mime_type="", compression_type=CompressionTypes.AUTO):
        return io.BytesIO(b"" if path.endswith("/") else on_disk(path).read_bytes())

    def copy(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            if not self.exists(source):
                raise BeamIOError(f"there is no object {source}")
            with self.create(target) as file:
                file.write(on_disk(source).read_bytes())

    def rename(self, sources, targets):
        self.copy(sources, targets)
        self.delete(sources)

    def delete(self, paths):
        for path in paths:
            if path.endswith("/"):
                shutil.rmtree(on_disk(path), ignore_errors=True)
            else:
                on_disk(path).unlink(missing_ok=True)

    def exists(self, path):
        return on_disk(path).is_dir() if path.endswith("/") else on_disk(path).is_file()

    def metadata(self, path):
        status = on_disk(path).stat()
        return FileMetadata(path, 0 if path.endswith("/") else status.st_size, status.st_mtime)

    def size(self, path):
        return self.metadata(path).size_in_bytes

    def last_updated(self, path):
        return self.metadata(path).last_updated_in_seconds

    def checksum(self, path):
        return str(self.size(path))


class NativeBucket(Bucket):
    @classmethod
    def scheme(cls):
        return "file"
