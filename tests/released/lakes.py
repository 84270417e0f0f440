"""A lake that release 0.1 wrote in three nights, and its archive, which has to lie in the bucket `released`."""

import urllib.request
from pathlib import Path

from tests.archives import write_files

FOLDER = Path(__file__).parent / "0.1"
ARCHIVE = "s3://released/archive"


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def upload_archive(s3):
    """An object's version is the hash of its content, so it is the one that the lake knows."""
    request = urllib.request.Request(f"{s3.server.url}/released", b"", method="PUT")
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
    return write_files(ARCHIVE, files_in(FOLDER / "archive"))


def copy_of_lake(url):
    return write_files(url, files_in(FOLDER / "lake"))
