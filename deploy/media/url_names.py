"""Names for URLs that are safe to show.

A key may be anywhere in a URL, so a name shows only what is known to be harmless. A tag stands for
the rest.
"""

import hmac
import logging
import os
import re
import secrets
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from deploy.media import urls
from deploy.media.suffixes import MEDIA_SUFFIXES
from deploy.support.atomic import temporary_folder
from deploy.support.files import cache_folder, state_folder

log = logging.getLogger(__name__)

HIDDEN = "***"
_TAG_DIGITS = 12
_KEY_BYTES = 32
_LONGEST_STEM = 40

_PARTS = re.compile(
    r"(?P<login>[^/?#]*@)?(?P<host>(?:[\w.-]+|\[[\da-f:.]+\])(?::\d{1,5})?)"
    # An @ further on may end a password with a / in it, and then the host is not the host.
    r"(?P<path>/[^?#@]*)?(?P<query>[?#][^@]*)?",
    re.IGNORECASE,
)
# What the makers of cameras and recorders call their streams.
_USUAL_WORDS = """
    amp av axis bin cam camera cgi ch channel channels clip ext faststream h264 h265 high image
    index isapi jpeg jpg live low m3u8 main media mjpeg mjpg onvif picture play playlist preview
    profile realmonitor sdp smp snap snapshot still stream streaming sub track tracks unicast video
"""
_USUAL = re.compile("|".join([*sorted(_USUAL_WORDS.split(), key=len, reverse=True), "[/_.-]"]))
_NUMBERING = re.compile(r"[a-z]?\d{0,3}")
_USUAL_FIELD = re.compile(
    r"(?:camera|channel|chn|fps|profile|stream|subtype)=\d{1,3}"
    r"|resolution=\d{2,4}x\d{2,4}|action=(?:stream|snapshot)"
)
_FORMER_SECRET_FIELD = re.compile(
    r"((?:pass|pwd|pw|token|key|secret|auth|sig|credential)[a-z]*=)[^&]*", re.IGNORECASE
)


def name_of(url: str) -> str:
    """The same in every run. It does not change with the login."""
    scheme, _, rest = url.partition("://")
    suffix = urls.suffix(url) if urls.suffix(url) in MEDIA_SUFFIXES else ""
    if not (parts := _PARTS.fullmatch(rest)):
        return f"{scheme}://{all_hidden(rest, suffix)}"
    login, host, path, query = parts.groups("")
    shown = path if _is_usual(path.lower().removesuffix(suffix)) else f"/{HIDDEN}{suffix}"
    is_usual_query = not query or all(map(_USUAL_FIELD.fullmatch, query[1:].split("&")))
    shown += query if is_usual_query else f"?{HIDDEN}"
    tag = "" if shown == path + query else f"#{_tag(host + path + query)}"
    return f"{scheme}://{login and f'{HIDDEN}@'}{host}{shown}{tag}"


def all_hidden(text: str, suffix: str = "") -> str:
    return f"{HIDDEN}{suffix}#{_tag(text)}"


def file_name(name: str) -> str:
    """For what `name_of` gave: the last part of the path, or else the host, and the tag."""
    shown, _, tag = name.partition("://")[2].removeprefix(f"{HIDDEN}@").partition("#")
    host, _, path = shown.partition("?")[0].partition("/")
    if not tag:
        return PurePosixPath(path or host).name
    last = PurePosixPath(path or (host if host.startswith(HIDDEN) else HIDDEN))
    stem = last.stem.replace(HIDDEN, host.partition(HIDDEN)[0].replace(".", "-"))
    return f"{stem[:_LONGEST_STEM]}-{tag}{last.suffix}"


def name_in_old_shards(url: str) -> str:
    """What shards from before there were tags call a URL. It may hold a key: never show it."""
    hidden = _FORMER_SECRET_FIELD.sub(lambda x: x[1] + HIDDEN + "@" * ("@" in x[0]), url)
    scheme, mark, rest = hidden.partition("://")
    end = urls.login_end(rest)
    return f"{scheme}{mark}{HIDDEN}@{rest[end:]}" if end else hidden


def _is_usual(path: str) -> bool:
    return _NUMBERING.fullmatch(_USUAL.sub("", path)) is not None


def _tag(text: str) -> str:
    """With a plain hash, anyone could try short passwords until one gave the tag."""
    return hmac.digest(_key(), os.fsencode(text), "sha256").hex()[:_TAG_DIGITS]


@cache
def _key() -> bytes:
    # A container may have nowhere to write but its cache.
    for folder in (state_folder, cache_folder):
        with suppress(OSError, RuntimeError):  # the latter, if the user has no home
            if len(key := _stored_key(folder() / "url-key")) == _KEY_BYTES:
                return key
    log.warning(
        "No key for the names of URLs can be stored, so they will differ in the next run. Set "
        "XDG_STATE_HOME to a folder that can be written."
    )
    return secrets.token_bytes(_KEY_BYTES)


def _stored_key(path: Path) -> bytes:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary_folder(path.parent) as folder, suppress(FileExistsError):
            (temporary := folder / path.name).touch(0o600)
            with temporary.open("wb", buffering=0) as file:
                file.write(secrets.token_bytes(_KEY_BYTES))
                os.fsync(file.fileno())
            os.link(temporary, path)  # of two runs that start together, only the first succeeds
    return path.read_bytes()
