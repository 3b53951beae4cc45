"""URLs of cameras and files: their parts, their servers' certificates, and downloads."""

import os
import re
import socket
import ssl
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from deploy import limits
from deploy.errors import InputError, TooLargeError
from deploy.media.suffixes import MEDIA_SUFFIXES

_PORTS = {"https": 443, "rtmps": 443, "rtsps": 322}
_HANDSHAKE_SECONDS = 3

TIMEOUT_SECONDS = 10
# Enough for the largest allowed picture, uncompressed.
MOST_BYTES = 4 * limits.PICTURE_PIXELS

_SCHEME = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
# A broken scheme, a login with none, or a query.
_MISTYPED = re.compile(
    r"^\W*(?:https?|rt[sm]ps?)(?::/|:\\|;?//)|^[^/\\]*:[^/\\]*@|^[^*]*\?\w+=[^*]*$", re.IGNORECASE
)


def use_system_authorities(url: str) -> None:
    """OpenCV's FFmpeg looks for authorities where it was built, unless these variables are set."""
    # A redirection or a playlist may lead from HTTP to HTTPS.
    if url.partition(":")[0].lower() in (*_PORTS, "http"):
        paths = ssl.get_default_verify_paths()
        for name, path in {"SSL_CERT_FILE": paths.cafile, "SSL_CERT_DIR": paths.capath}.items():
            if path:
                os.environ.setdefault(name, path)


def certificate_fault(url: str) -> str | None:
    """OpenCV does not say why a stream did not open, so its server is greeted once more."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _PORTS and (host := parts.hostname):
            context = ssl.create_default_context()
            # No stricter than FFmpeg, or a wrong login would be blamed on the certificate.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            context.check_hostname = not re.fullmatch(r"[\d.]+|.*:.*", host)
            address = host, parts.port or _PORTS[parts.scheme]
            with socket.create_connection(address, _HANDSHAKE_SECONDS) as connection:
                context.wrap_socket(connection, server_hostname=host).close()
    except ssl.SSLCertVerificationError as error:
        return _describe_certificate(error)
    except (OSError, ValueError):
        pass
    return None


def _describe_certificate(error: ssl.SSLCertVerificationError) -> str:
    cause = error.verify_message.partition(",")[0]  # the rest quotes the URL
    return (
        f"Its certificate is not trusted ({cause}). It must be in date, be made out to the URL's "
        "host, and come from an authority that the system trusts. To trust a camera's own "
        "certificate or your own authority, set SSL_CERT_FILE to its PEM file."
    )


def is_url(source: object) -> bool:
    return isinstance(source, str) and _SCHEME.match(source) is not None


def is_mistyped(source: object) -> bool:
    """Whether it was meant as a URL, and is neither that nor a file."""
    if is_url(source) or not isinstance(source, str | os.PathLike):
        return False
    return _MISTYPED.search(str(source)) is not None and not os.path.lexists(source)


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def suffix(url: str) -> str:
    """Of the path. An @ may end a login or lie in the path or the query, so both are tried."""
    rest = url.partition("://")[2]
    after_login, as_written = (
        _suffix(x.partition("/")[2]) for x in (rest[login_end(rest) :], rest)
    )
    return as_written if as_written in MEDIA_SUFFIXES else after_login


def _suffix(path: str) -> str:
    return PurePosixPath(re.split(r"[?#]", path)[0]).suffix.lower()


def login_end(rest: str) -> int:
    """After the last @ that may end one: people paste passwords with @, / and # unescaped."""
    end = len(rest)
    while (end := rest.rfind("@", 0, end)) >= 0:
        before, after = rest[:end], re.split(r"[?#]", rest[end + 1 :])[0]
        is_in_file_name = "/" not in after and _suffix(after) in MEDIA_SUFFIXES
        may_be_secret = ":" in before or before.endswith("***")
        if "/" not in before or (may_be_secret and not is_in_file_name):
            break
    return end + 1


def download(url: str, name: str) -> bytes:
    """Fetch one picture, such as a camera's snapshot."""
    from http.client import HTTPException
    from urllib import request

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
        raise InputError(f"cannot fetch {name}. {_cause(error)}") from None
    except (HTTPException, ValueError):
        # These errors quote the URL, so they are neither shown nor chained.
        raise InputError(
            f"cannot fetch {name}. Check the URL, and percent-encode any special characters."
        ) from None
    if len(content) > MOST_BYTES:
        raise TooLargeError(f"{name} is larger than the limit of {MOST_BYTES:,} bytes")
    return content


def _cause(error: OSError) -> str:
    from http.client import responses
    from ssl import SSLCertVerificationError
    from urllib.error import HTTPError

    if isinstance(error, HTTPError):  # whose own words may quote the URL
        return f"The server answered {error.code} ({responses.get(error.code, 'an error')})."
    reason = getattr(error, "reason", error)
    if isinstance(reason, SSLCertVerificationError):
        return _describe_certificate(reason)
    return f"The connection failed: {reason}"
