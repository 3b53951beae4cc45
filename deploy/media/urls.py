"""URLs of cameras and files, which often hold a password."""

import re
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from deploy import limits
from deploy.errors import InputError, TooLargeError
from deploy.media.suffixes import MEDIA_SUFFIXES

TIMEOUT_SECONDS = 10
# Enough for the largest allowed picture, uncompressed.
MOST_BYTES = 4 * limits.PICTURE_PIXELS

_SCHEME = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
# Some cameras take `password=…` in the path as well as in the query.
_SECRET_FIELD = re.compile(
    r"((?:pass|pwd|pw|token|key|secret|auth|sig|credential)[a-z]*=)[^&]*", re.IGNORECASE
)


def is_url(source: object) -> bool:
    return isinstance(source, str) and _SCHEME.match(source) is not None


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def suffix(url: str) -> str:
    """Of the path. An @ may end a login or lie in the path or the query, so both are tried."""
    rest = url.partition("://")[2]
    after_login, as_written = (
        _suffix(x.partition("/")[2]) for x in (rest[_login_end(rest) :], rest)
    )
    return as_written if as_written in MEDIA_SUFFIXES else after_login


def without_secrets(url: str) -> str:
    # A field's @ is kept, because it may be the end of a login.
    hidden = _SECRET_FIELD.sub(lambda field: field[1] + ("***@" if "@" in field[0] else "***"), url)
    scheme, mark, rest = hidden.partition("://")
    end = _login_end(rest)
    return f"{scheme}{mark}***@{rest[end:]}" if end else hidden


def _suffix(path: str) -> str:
    return PurePosixPath(re.split(r"[?#]", path)[0]).suffix.lower()


def _login_end(rest: str) -> int:
    """After the last @ that may end one: people paste passwords with @, / and # unescaped."""
    end = len(rest)
    while (end := rest.rfind("@", 0, end)) >= 0:
        before, after = rest[:end], re.split(r"[?#]", rest[end + 1 :])[0]
        is_in_file_name = "/" not in after and _suffix(after) in MEDIA_SUFFIXES
        may_be_secret = ":" in before or before.endswith("***")
        if "/" not in before or (may_be_secret and not is_in_file_name):
            break
    return end + 1


def download(url: str) -> bytes:
    """Fetch one picture, such as a camera's snapshot."""
    from http.client import HTTPException
    from urllib import request

    name = without_secrets(url)
    try:
        parts = urlsplit(url)
        bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        logins = request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username:
            site = f"{parts.scheme}://{urlsplit(bare).netloc}"
            logins.add_password(None, site, unquote(parts.username), unquote(parts.password or ""))
        opener = request.build_opener(
            request.HTTPBasicAuthHandler(logins), request.HTTPDigestAuthHandler(logins)
        )
        with opener.open(bare, timeout=TIMEOUT_SECONDS) as response:
            content: bytes = response.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot fetch {name}: {getattr(error, 'reason', error)}") from None
    except (HTTPException, ValueError):
        # These errors quote the URL, so they are neither shown nor chained.
        raise InputError(
            f"cannot fetch {name}. Check the URL, and percent-encode any special characters."
        ) from None
    if len(content) > MOST_BYTES:
        raise TooLargeError(f"{name} is larger than the limit of {MOST_BYTES:,} bytes")
    return content
