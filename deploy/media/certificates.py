"""The authorities that vouch for a stream's server, and what is wrong with its certificate."""

import os
import re
import socket
import ssl
from urllib.parse import urlsplit

_PORTS = {"https": 443, "rtmps": 443, "rtsps": 322}
_TIMEOUT_SECONDS = 3


def trust_the_systems(url: str) -> None:
    """OpenCV's FFmpeg looks for authorities where it was built, unless these variables are set."""
    # A redirection or a playlist may lead from HTTP to HTTPS.
    if url.partition(":")[0].lower() in (*_PORTS, "http"):
        paths = ssl.get_default_verify_paths()
        for name, path in {"SSL_CERT_FILE": paths.cafile, "SSL_CERT_DIR": paths.capath}.items():
            if path:
                os.environ.setdefault(name, path)


def fault_of(url: str) -> str | None:
    """OpenCV does not say why a stream did not open, so its server is greeted once more."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _PORTS and (host := parts.hostname):
            context = ssl.create_default_context()
            # No stricter than FFmpeg, or a wrong login would be blamed on the certificate.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            context.check_hostname = not re.fullmatch(r"[\d.]+|.*:.*", host)
            address = host, parts.port or _PORTS[parts.scheme]
            with socket.create_connection(address, _TIMEOUT_SECONDS) as connection:
                context.wrap_socket(connection, server_hostname=host).close()
    except ssl.SSLCertVerificationError as error:
        return explain(error)
    except (OSError, ValueError):
        pass
    return None


def explain(error: ssl.SSLCertVerificationError) -> str:
    cause = error.verify_message.partition(",")[0]  # the rest quotes the URL
    return (
        f"Its certificate is not trusted ({cause}). It must be in date, be made out to the URL's "
        "host, and come from an authority that the system trusts. To trust a camera's own "
        "certificate or your own authority, set SSL_CERT_FILE to its PEM file."
    )
