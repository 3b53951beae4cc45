import asyncio

import deploy
from deploy.errors import BusyError
from deploy.server.service import Upload
from tests.server.serving import service_of


def test_it_answers_with_data_and_refuses_before_it_receives(demo_onnx, scene):
    detector = deploy.load(demo_onnx, tune=False)
    service, received = service_of(detector, queue=0), []

    async def receive(_):
        received.append(True)
        return Upload(scene.read_bytes(), "a.jpg")

    async def crowd():
        asks = [service.predict(receive) for _ in range(detector.in_flight + 1)]
        return await asyncio.gather(*asks, return_exceptions=True)

    *answers, refusal = asyncio.run(crowd())
    expected = "a.jpg", detector.predict(scene).to_list()
    assert [(x["source"], x["results"]) for x in answers] == [expected] * len(received)
    assert isinstance(refusal, BusyError)
    assert service.model()["has_scores"] and not service.cameras
