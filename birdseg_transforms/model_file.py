"""The container of dictionaries and template banks: a zip of JSON and .npy arrays, never a pickle."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from birdseg_transforms.errors import BirdsegError

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 1 << 30
ID_PATTERN = re.compile("[0-9a-f]{16}")
# Weights hardly shrink, and every worker would spend seconds on unpacking them.
_LARGE_BYTES = 1 << 24
_HEADER = "model.json"


@dataclass(frozen=True)
class ModelFile:
    kind: str
    fields: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]
    version: int = FORMAT_VERSION

    @property
    def id(self) -> str:
        """A hash of what is stored. It is the same however the file was compressed, and whatever release reads it."""
        digest = hashlib.sha256(json.dumps([self.kind, self.fields], sort_keys=True).encode())
        for name, array in sorted(self.arrays.items()):
            digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def to_bytes(self) -> bytes:
        header = {"kind": self.kind, "format_version": self.version, "fields": self.fields}
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            # A bare ZipInfo has a fixed date, so equal models give equal bytes.
            archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, sort_keys=True), zipfile.ZIP_DEFLATED)
            for name, array in sorted(self.arrays.items()):
                member = io.BytesIO()
                np.save(member, array, allow_pickle=False)
                packing = zipfile.ZIP_DEFLATED if array.nbytes < _LARGE_BYTES else zipfile.ZIP_STORED
                archive.writestr(zipfile.ZipInfo(f"{name}.npy"), member.getvalue(), packing)
        return packed.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, kind: str, source: str) -> Self:
        """Read a model of the given kind. `source` names it in errors."""
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise BirdsegError(f"{source} unpacks to more than 1 GiB, the limit for a model")
                header = json.loads(archive.read(_HEADER))
                _check_header(header, kind, source)
                arrays = {
                    name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                    for name in archive.namelist()
                    if name.endswith(".npy")
                }
                return cls(kind, header["fields"], arrays, header["format_version"])
        except BirdsegError:
            raise
        except Exception as error:  # zipfile has an error of another type for nearly every byte that can be wrong.
            raise BirdsegError(f"{source} is not a birdseg {kind}, or is damaged") from error


def _check_header(header: Mapping[str, Any], kind: str, source: str) -> None:
    if header["kind"] != kind:
        raise BirdsegError(f"{source} is a {header['kind']}, not a {kind}")
    if header["format_version"] > FORMAT_VERSION:
        raise BirdsegError(f"{source} has format version {header['format_version']}: upgrade birdseg to read it")
