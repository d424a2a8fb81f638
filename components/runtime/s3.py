"""Mends the client behind Beam's S3 file system, which has no hook for a client of our own."""

import copy
import os
from functools import lru_cache

from apache_beam.io.aws.clients.s3 import boto3_client, messages
from apache_beam.options.pipeline_options import PipelineOptions

from intentrec.schemas.errors import InputError


class _Client(boto3_client.Client):
    def create_multipart_upload(self, request: messages.UploadRequest) -> messages.UploadResponse:
        try:
            return super().create_multipart_upload(request)
        except messages.S3ClientError as error:
            if error.code in (403, 404):  # The keys are wrong, or there is no such bucket.
                raise InputError(
                    f"cannot write to s3://{request.bucket}: {error.message}"
                ) from None
            raise

    def complete_multipart_upload(self, request: messages.CompleteMultipartUploadRequest) -> None:
        """Beam sends no part for an empty file, and S3 refuses an upload that has none."""
        if not request.parts:
            empty = messages.UploadPartRequest(
                request.bucket, request.object, request.upload_id, 1, b""
            )
            request.parts = [{"ETag": self.upload_part(empty).etag, "PartNumber": 1}]
        super().complete_multipart_upload(request)


@lru_cache(maxsize=4)
def _connected(options: PipelineOptions, process: int) -> _Client:
    """`process` is part of the key, since a forked child must not use its parent's sockets."""
    return _Client(options)


def _client(options: PipelineOptions) -> _Client:
    """Beam asks for a client for every operation, and a new one would sign in again each time.

    The copies share their connections, but each keeps its own place in a download.
    """
    return copy.copy(_connected(options, os.getpid()))


def mend_client() -> None:
    """Makes Beam's S3 file system use the mended client, in this process."""
    boto3_client.Client = _client
