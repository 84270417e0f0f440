"""One spelling for each file, so that a recording keeps its identity from run to run."""

import os
import posixpath
import re
from collections.abc import Sequence
from itertools import takewhile
from urllib.parse import unquote, urlsplit

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.storage import credentials

Url = str | os.PathLike[str]

LOCAL = "file://"
WEB_SCHEMES = ("http", "https")
_SCHEME_ALIASES = {"gcs": "gs", "s3a": "s3", "local": "file"}
# In these, what stands before the @ is the container and not a user.
AZURE_SCHEMES = ("abfs", "abfss", "az")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_MEMBER = re.compile(r"(tar|zip)://(.*?)::((?:[A-Za-z][A-Za-z0-9+.-]+://|/).*)", re.DOTALL)
_CHAIN = re.compile(r"(\w+)::\w+://")
_MISTYPED_URL = re.compile(r"\b(https?|s?ftp):/|\.\w+\?\w+=", re.IGNORECASE)
_URL_IN_TEXT = re.compile(r"\b(?!file:|tar:|zip:)([A-Za-z][A-Za-z0-9+.-]+)://([^\s'\"]+)")
_ESCAPES_WITH_MEANING = re.compile(r"%(25|23|3F|2F)", re.IGNORECASE)
_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


def canonical_uri(url: Url) -> str:
    """A full URL with no `..`, no symbolic link, no percent-encoding and no credentials."""
    text = os.fspath(url)
    if member := split_member(text):
        kind, name, container = member
        return member_uri(kind, name, canonical_uri(container))
    scheme, rest = split_scheme(text)
    if scheme == "file":
        if chain := _CHAIN.match(text):
            raise BirdsegError(f"a URL cannot begin with {chain[1]}:: here: give the plain URL that follows it")
        # The text is not shown, as it may hold a secret.
        if _MISTYPED_URL.search(rest) and not os.path.lexists(rest):
            raise BirdsegError("a path looks like a mistyped URL: begin it with the scheme, as in https://host/a.wav")
        return local_uri(follow_links(os.path.expanduser(re.sub("^localhost/", "/", rest) if "://" in text else rest)))
    rest = _split_login(scheme, rest)[1]
    if scheme in WEB_SCHEMES:
        return _canonical_web_uri(scheme, f"{scheme}://{rest}")
    host, _, path = rest.partition("/")
    # In an object's name `//` is not the same as `/`, so only dots are resolved.
    if {".", ".."} & set(path.split("/")):
        path = posixpath.normpath(f"/{path}")[1:]
    return f"{scheme}://{host}/{path}".rstrip("/")


def access_url(url: Url) -> str | None:
    """The URL to ask for, if it holds credentials that its canonical form leaves out."""
    scheme, rest = split_scheme(container_of(os.fspath(url)))
    login, rest = _split_login(scheme, rest)
    query = rest.partition("#")[0].partition("?")[2] if scheme in WEB_SCHEMES else ""
    return f"{scheme}://{login}{'@' * bool(login)}{rest}" if login or query != credentials.stored_query(query) else None


def with_login(url: str) -> str:
    """The URL with its own login, which is remembered, or else with the last that was seen for its host."""
    scheme, rest = split_scheme(container_of(url))
    login, rest = _split_login(scheme, rest)
    host = rest.partition("/")[0]
    if login:
        credentials.remember_login(scheme, host, login)
    login = credentials.login_for(scheme, host)
    return f"{scheme}://{login}@{rest}" if login else url


def without_secrets(text: str) -> str:
    """A message, with the logins and queries of its URLs left out."""

    def cleaned(url: re.Match[str]) -> str:
        place, _, query = _split_login(url[1].lower(), url[2])[1].partition("?")
        tail = query[len(query.rstrip(":,.;)")) :]
        query = (
            credentials.stored_query(query.removesuffix(tail))
            if url[1].lower() in WEB_SCHEMES
            else query.removesuffix(tail)
        )
        return f"{url[1]}://{place}{'?' * bool(query)}{query}{tail}"

    return _URL_IN_TEXT.sub(cleaned, text)


def join(url: Url, *names: str) -> str:
    return "/".join([os.fspath(url).removesuffix("/"), *names])


def shared_tail(one: Sequence[str], other: Sequence[str]) -> int:
    """How many of the last parts of two paths are the same."""
    pairs = zip(reversed(one), reversed(other), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def split_scheme(url: str) -> tuple[str, str]:
    """The scheme in its one spelling, which is `file` for a plain path, and what follows `://`."""
    found = _SCHEME.match(url)
    if not found:
        return "file", url
    scheme = found[1].lower()
    return _SCHEME_ALIASES.get(scheme, scheme), url[found.end() :]


def is_local(url: Url) -> bool:
    return split_scheme(container_of(os.fspath(url)))[0] == "file"


def path_of(uri: str) -> str:
    """The URI without scheme or query. A member's path continues its container's: `/data/a.tar/x.wav`."""
    scheme, rest = split_scheme(unchained(uri))
    return rest.partition("?")[0] if scheme in WEB_SCHEMES else rest


def unchained(uri: str) -> str:
    """A member's URI as if its container were a folder."""
    member = split_member(uri)
    return f"{member[2]}/{member[1]}" if member else uri


def file_name(uri: str) -> str:
    return path_of(uri).rpartition("/")[2]


def member_uri(kind: str, name: str, container_uri: str) -> str:
    return f"{kind}://{name}::{container_uri}"


def split_member(url: str) -> tuple[str, str, str] | None:
    """The kind of container, the member's name and the container's URL, if this is a member's chained URL."""
    found = _MEMBER.fullmatch(url)
    return (found[1], found[2], found[3]) if found else None


def container_of(url: str) -> str:
    """The stored file that holds this URL's bytes: its container, or else itself."""
    member = split_member(url)
    return member[2] if member else url


def follow_links(path: str) -> str:
    """The real path. A link into a content store (git-annex, DVC) keeps its own name, which says more."""
    real = os.path.realpath(path)
    if os.path.islink(path) and not os.path.isdir(real):
        folder, name = os.path.split(path)
        link = os.path.join(os.path.realpath(folder), name)
        hidden = "/." in real.removeprefix(os.path.commonpath([real, link]).rstrip("/"))
        if hidden or os.path.splitext(real)[1].lower() != os.path.splitext(name)[1].lower():
            return link
    return real


def local_uri(path: str) -> str:
    return LOCAL + as_text(path).replace(os.sep, "/")


def as_text(name: str) -> str:
    r"""A name that a table can hold: bytes that are not UTF-8 are spelled `\xe9`."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def local_path(uri: str) -> str:
    path = uri.removeprefix(LOCAL)
    if "\\x" in path and not os.path.lexists(path):
        return os.fsdecode(_ESCAPED_BYTE.sub(lambda byte: bytes.fromhex(byte[1].decode()), path.encode()))
    return path


def _split_login(scheme: str, rest: str) -> tuple[str, str]:
    return ("", rest) if scheme in ("file", *AZURE_SCHEMES) else credentials.split_login(rest)


def _canonical_web_uri(scheme: str, url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise BirdsegError(f"an {scheme} URL is malformed") from None
    host = parts.netloc.lower().removesuffix(":80" if scheme == "http" else ":443")
    path = posixpath.normpath(unquote(_ESCAPES_WITH_MEANING.sub(r"%25\1", parts.path)) or "/")
    query = credentials.stored_query(parts.query)
    return f"{scheme}://{host}{path.rstrip('/')}{'?' if query else ''}{query}"
