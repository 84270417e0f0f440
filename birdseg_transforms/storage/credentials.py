"""The secrets in URLs: a login before the host, and on the web the query. They are used, and never stored or shown."""

import hashlib
import re
from urllib.parse import quote, unquote

HASH_FIELD = "birdseg-hash"
_HOST = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d+)?(?=[/?#]|$)"
_LOGINS = (
    re.compile(rf"([^/?#]*)@(?={_HOST})"),
    # A password that holds / ? or #. If digits come first it may be a port, unless the host follows the @.
    re.compile(rf"([^/?#:\[]*:(?!\d*(?:[/?#]|$)).*?)@(?={_HOST})"),
    re.compile(r"((?!localhost:)[\w-]+:.*?)@(?=(?:[\w-]+[.:][\w.:-]+|localhost)/)"),
)
# Fields that say which file is meant, and are stored as they are.
_NAMING_FIELD = re.compile(
    rf"(id|file|filename|name|path|version|versionid|generation|alt|download|dl|raw|format|{HASH_FIELD})(=|$)",
    re.IGNORECASE,
)
# Fields that grant access, and may differ from night to night. They leave no trace.
_GRANTING_FIELD = re.compile(
    r"(x-goog-.*|x-amz-.*|temp_url_.*|expires|googleaccessid|awsaccesskeyid|key-pair-id|policy|pwd"
    r"|[^=]*(sig|signature|token|auth|secret|password|passwd|api.?key))(=|$)",
    re.IGNORECASE,
)
# The same, but only beside `sig`: these are Azure's.
_SIGNED_FIELD = re.compile(r"(s[eprstv]|spr|sip|srt|ss|sk(oid|tid|[tesv]))=")

# By scheme and host. A lake's own URIs leave the login out, so it is looked up here.
_logins: dict[tuple[str, str], str] = {}


def split_login(rest: str) -> tuple[str, str]:
    """What follows `://`, as the login (percent-encoded, and empty if there is none) and the remainder."""
    found = next(filter(None, (pattern.match(rest) for pattern in _LOGINS)), None) if "@" in rest else None
    if not found:
        return "", rest
    return ":".join(quote(unquote(part), safe="") for part in found[1].split(":", 1)), rest[found.end() :]


def remember_login(scheme: str, host: str, login: str) -> None:
    _logins[scheme, host.lower()] = login


def login_for(scheme: str, host: str) -> str:
    return _logins.get((scheme, host.lower()), "")


def stored_query(query: str) -> str:
    """A field of unknown meaning may be a secret or may name the file, so only its hash is kept."""
    given = re.split("[&?;]", query)
    is_signed = any(field.startswith("sig=") for field in given)
    fields = [
        one for one in given if one and not (_GRANTING_FIELD.match(one) or (is_signed and _SIGNED_FIELD.match(one)))
    ]
    named = [field for field in fields if _NAMING_FIELD.match(field)]
    if unknown := "&".join(sorted(field for field in fields if field not in named)):
        named.append(f"{HASH_FIELD}={hashlib.sha256(unknown.encode(errors='replace')).hexdigest()[:16]}")
    return "&".join(named)
