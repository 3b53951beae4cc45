"""Connections that say nothing, and clients that are refused while they still send."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

SILENT_SECONDS = 10
PROMPT_REFUSALS, PAUSE_SECONDS = 10, 1.0


class Connection(H11Protocol):
    """uvicorn times only the silence after an answer, and any byte ends that."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._watch(None, SILENT_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _watch(self, before: object, seconds_left: int) -> None:
        is_answering = self.cycle is not None and not self.cycle.response_complete
        state = self.cycle, self.transport.get_write_buffer_size()
        seconds_left = SILENT_SECONDS if is_answering or state != before else seconds_left - 1
        self._timer = self.loop.call_later(1, self._watch, state, seconds_left)
        if not seconds_left:
            self.transport.abort()


class Lingering:
    """Closing with an upload unread resets the connection, and the client loses the refusal.

    So that goes out at once, but ends only when the upload has been read and thrown away.

    Clients that ask again at once would keep the server busy with refusing them. So only a few
    in a second hear at once that it is busy, and the others after a pause.
    """

    def __init__(self, app: ASGIApp, most_seconds: float) -> None:
        self._app, self._most_seconds = app, most_seconds
        self._refused_at: deque[float] = deque(maxlen=PROMPT_REFUSALS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # With `Expect`, a client sends nothing until it is asked to.
        is_held_back = b"expect" in dict(scope["headers"])
        is_coming = scope["method"] == "POST" and not is_held_back

        async def noting_end() -> Message:
            nonlocal is_coming
            message = await receive()
            is_coming = message.get("more_body", False)
            return message

        async def discard() -> None:
            while is_coming:
                await noting_end()

        async def hang_up() -> None:
            while (await noting_end())["type"] != "http.disconnect":
                pass

        async def sending(message: Message) -> None:
            nonlocal is_coming
            if message.get("status") == 503 and scope["method"] == "POST" and self._is_flooded():
                with suppress(asyncio.TimeoutError):
                    # Listening would ask for a body that is held back.
                    pause = asyncio.sleep(PAUSE_SECONDS) if is_held_back else hang_up()
                    await asyncio.wait_for(pause, PAUSE_SECONDS)
            is_coming &= message.get("status") != 408  # it has had its time
            if is_coming and "body" in message and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(discard(), self._most_seconds)
                message = {"type": message["type"]}
            await send(message)

        await self._app(scope, noting_end, sending)

    def _is_flooded(self) -> bool:
        times, now = self._refused_at, time.monotonic()
        if len(times) == times.maxlen and now - times[0] < PAUSE_SECONDS:
            return True
        times.append(now)
        return False
