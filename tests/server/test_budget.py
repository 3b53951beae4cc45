"""Large uploads take turns, and one that could never fit is refused."""

import asyncio
import io
import threading

import pytest
from PIL import Image

import deploy
from deploy.errors import TooLargeError
from deploy.server.memory_budget import SHARED_BYTES, Bodies, Budget
from deploy.server.service import Upload
from deploy.server.settings import ServerSettings
from tests.server.serving import service_of


def test_turns_go_in_order_of_asking():
    budget, holding, seen = Budget(10), [], []

    async def hold(amount):
        async with budget.holding(amount):
            holding.append(amount)
            seen.append(tuple(holding))
            await asyncio.sleep(0)
            holding.remove(amount)

    async def everyone():
        await asyncio.gather(*map(hold, [6, 0, 99, 1, 2]))

    asyncio.run(everyone())
    assert seen == [(6,), (6, 0), (99,), (1,), (1, 2)]


def encoded(size, kind):
    Image.new("RGB", size).save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.fixture
def service(demo_onnx, monkeypatch):
    monkeypatch.setattr(ServerSettings, "picture_bytes", 10_000_000)
    return service_of(deploy.Detector(demo_onnx, "CPU", hint="throughput"))


def ask(service, content, count=1):
    async def receive(_):
        return Upload(content)

    async def everyone():
        return await asyncio.gather(*(service.predict(receive) for _ in range(count)))

    return asyncio.run(everyone())


def test_large_pictures_are_decoded_one_at_a_time(service, monkeypatch):
    answer, alone = service._answer, threading.Lock()

    def watched(*arguments):
        assert alone.acquire(blocking=False)
        try:
            return answer(*arguments)
        finally:
            alone.release()

    monkeypatch.setattr(service, "_answer", watched)
    assert len(ask(service, encoded((1000, 1000), "JPEG"), 8)) == 8


@pytest.mark.parametrize("size", [30_000_000, None])
def test_large_bodies_wait_to_be_read(size):
    bodies, chunk, held, totals = Bodies(ServerSettings()), bytes(100_000), {}, []

    async def chunks():
        for _ in range(300):
            yield chunk

    async def upload(number):
        with bodies.holding(size) as body:
            async for each in body.read(chunks()):
                held[number] = held.get(number, 0) + len(each)
                totals.append(sum(held.values()))
            return held.pop(number)

    async def everyone():
        return await asyncio.gather(*map(upload, range(8)))

    assert asyncio.run(everyone()) == [30_000_000] * 8
    assert max(totals) <= SHARED_BYTES + ServerSettings.most_bytes
    assert bodies.shared == bodies.reserved == 0


def test_a_picture_that_would_never_fit_is_refused(service):
    with pytest.raises(TooLargeError, match=r"WEBP of 1000×1000 would take 17 MB.*max-megapixels"):
        ask(service, encoded((1000, 1000), "WEBP"))


def test_the_largest_jpeg_fits():
    assert (
        8 * ServerSettings.most_pixels
        < ServerSettings().picture_bytes
        == ServerSettings(most_pixels=1).picture_bytes
    )
