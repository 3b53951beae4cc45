"""Memory that requests take turns with."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Budget:
    """In order of asking, so that small requests cannot starve a large one. For one event loop."""

    def __init__(self, total: int) -> None:
        self.total = self._left = total
        self._turn, self._returned = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def holding(self, amount: int) -> AsyncIterator[None]:
        if amount := min(amount, self.total):
            async with self._turn:
                while amount > self._left:
                    self._returned.clear()
                    await self._returned.wait()
                self._left -= amount
        try:
            yield
        finally:
            self._left += amount
            self._returned.set()
