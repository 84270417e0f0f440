"""Files on local disks, object stores and web servers, and inside tar and zip containers."""

from birdseg_transforms.storage.faults import Missing, StorageFault, Unavailable
from birdseg_transforms.storage.files import (
    delete,
    exists,
    is_folder,
    list_files,
    list_members,
    open_binary,
    open_for_writing,
    open_stored,
    read_bytes,
    stat,
    write_bytes,
)
from birdseg_transforms.storage.store import StoredFile
from birdseg_transforms.storage.uris import Url, canonical_uri, file_name, is_local, join, path_of

__all__ = [
    "Missing",
    "StorageFault",
    "StoredFile",
    "Unavailable",
    "Url",
    "canonical_uri",
    "delete",
    "exists",
    "file_name",
    "is_folder",
    "is_local",
    "join",
    "list_files",
    "list_members",
    "open_binary",
    "open_for_writing",
    "open_stored",
    "path_of",
    "read_bytes",
    "stat",
    "write_bytes",
]
