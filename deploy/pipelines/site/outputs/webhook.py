"""Each event as the JSON body of a POST."""

from base64 import b64encode
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import unquote_to_bytes, urlsplit

from deploy.pipelines.site.outputs.sender import Refused, Unreachable
from deploy.pipelines.site.schema import WebhookSection

_TIMEOUT_SECONDS = 10
# These speak of the event itself. Anything else, such as a wrong login, can be mended.
_FINAL_STATUSES = (400, 409, 413, 422)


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
        try:
            target = (url.path or "/") + (url.query and f"?{url.query}")
            connection.request("POST", target, line.encode(), self._headers)
            status = connection.getresponse().status
        except (OSError, HTTPException, ValueError) as error:
            raise Unreachable(getattr(error, "strerror", None) or type(error).__name__) from None
        finally:
            connection.close()
        if not 200 <= status < 300:
            raise (Refused if status in _FINAL_STATUSES else Unreachable)(f"it answered {status}")

    def close(self) -> None:
        """Each event has a connection of its own."""
