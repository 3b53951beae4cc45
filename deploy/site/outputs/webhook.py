"""Each event as the JSON body of a POST."""

import time
from base64 import b64encode
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import unquote_to_bytes, urlsplit

from deploy.site.outputs.sender import Failed, Refused, Unreachable
from deploy.site.schema import WebhookSection

_TIMEOUT_SECONDS = 10
# These speak of the event itself. Anything else, such as a wrong login, can be mended.
_FINAL_STATUSES = (400, 409, 413, 422)
_BUSY_STATUSES = (429, 503)
_LONGEST_PAUSE_SECONDS = 24 * 3600


class Webhook:
    """It follows no redirect, which would turn the POST into a GET and lose the event."""

    name, batch = "webhook", 1

    def __init__(self, section: WebhookSection) -> None:
        self._url = url = urlsplit(section.url)
        self._headers = {"Content-Type": "application/json"}
        if url.username:
            login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
            self._headers["Authorization"] = f"Basic {b64encode(login).decode()}"
        self._headers |= {name.title(): value for name, value in section.headers.items()}

    def send(self, lines: list[str]) -> None:
        url, (line,) = self._url, lines
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = kind(url.netloc.rpartition("@")[2], timeout=_TIMEOUT_SECONDS)
        failure = Unreachable
        try:
            connection.connect()
            failure = Failed  # from here on, the event may be the cause
            target = (url.path or "/") + (url.query and f"?{url.query}")
            connection.request("POST", target, line.encode(), self._headers)
            answer = connection.getresponse()
        except (OSError, HTTPException, ValueError) as error:
            raise failure(getattr(error, "strerror", None) or type(error).__name__) from None
        finally:
            connection.close()
        words = f"it answered {answer.status}"
        if answer.status in _FINAL_STATUSES:
            raise Refused(words)
        if not 200 <= answer.status < 300:
            failure = Unreachable if answer.status in _BUSY_STATUSES else Failed
            raise failure(words, _pause(answer.getheader("Retry-After", "")))

    def update(self) -> None:
        """It has only events to send."""

    def close(self) -> None:
        """Each event has a connection of its own."""


def _pause(retry_after: str) -> float:
    """The header holds seconds, or a date."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else int(retry_after)
    except (ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), _LONGEST_PAUSE_SECONDS)
