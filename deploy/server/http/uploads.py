"""Reading the picture out of a request, within bounds of size and time."""

import io
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from deploy.server.memory_budget import Body
from deploy.server.service import Service, Upload
from deploy.server.workers import GoneError

_BINARY = {"type": "string", "format": "binary"}
OPENAPI_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _BINARY},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _BINARY}}},
    },
}


def declared_size(request: Request) -> int | None:
    """A body that comes in chunks has none, whatever else its headers say."""
    if "transfer-encoding" in request.headers:
        return None
    return int(request.headers.get("content-length", 0))


class Sent(NamedTuple):
    content: bytes
    name: str = Upload.name
    fields: Sequence[tuple[str, str]] = ()  # of a form


async def answer_upload(
    request: Request, service: Service, understand: Callable[[Sent], Awaitable[Upload]]
) -> Any:
    """The service's answer. `understand` finds a protocol's picture and options in the body."""
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    most_bytes = service.settings.most_bytes

    async def receive(body: Body) -> Upload:
        chunks = body.read(_chunks(request, most_bytes))
        try:
            sent = await (
                _read_form(request, chunks, most_bytes) if is_form else _read_body(chunks)
            )
        except ClientDisconnect:
            raise GoneError("the client hung up") from None
        return await understand(sent)

    return await service.predict(receive, declared_size(request), partial(hang_up, request))


async def hang_up(request: Request) -> None:
    """Returns when the client has gone. It throws away any body that is still unread."""
    while (await request.receive())["type"] != "http.disconnect":
        pass


def picture_in(sent: Sent) -> bytes:
    if not sent.content:
        raise HTTPException(400, "send a picture, by itself or as one file in a form")
    return sent.content


async def _read_body(chunks: AsyncGenerator[bytes, None]) -> Sent:
    body = io.BytesIO()  # whose value is no second copy
    async for chunk in chunks:
        body.write(chunk)
    return Sent(body.getvalue())


async def _read_form(
    request: Request, chunks: AsyncGenerator[bytes, None], most_bytes: int
) -> Sent:
    parser = MultiPartParser(request.headers, chunks, max_files=1)
    # Kept in memory, because a read-only box may have nowhere to spill it.
    parser.spool_max_size = most_bytes
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError) as error:
        raise HTTPException(400, f"cannot read the form: {error}") from error
    try:
        fields = [(name, part) for name, part in form.multi_items() if isinstance(part, str)]
        for _, part in form.multi_items():
            if isinstance(part, UploadFile):
                return Sent(await part.read(), part.filename or Upload.name, fields)
        return Sent(b"", fields=fields)
    finally:
        await form.close()


async def _chunks(request: Request, most_bytes: int) -> AsyncGenerator[bytes, None]:
    too_large = HTTPException(
        413, f"the picture is larger than this server's limit of {most_bytes / 1e6:g} MB"
    )
    if (declared_size(request) or 0) > most_bytes:
        raise too_large
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > most_bytes:
            raise too_large
        yield chunk
