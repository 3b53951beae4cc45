"""Cameras that share a model whose input follows each picture."""

from contextlib import ExitStack, closing

import deploy
from deploy.site.cameras import Camera, Cameras, Watcher
from deploy.support import memory
from tests.media.cameras import HttpCamera, wait_until
from tests.tiny_models import flat, strided_segmenter


def test_a_camera_of_a_size_that_the_model_refuses_is_lost_alone(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(memory, "spare_bytes", lambda: 2e7)
    watcher = Watcher(deploy.load(strided_segmenter(tmp_path), "CPU", tune=False).predict)
    feeds = [HttpCamera(flat(200, 9, 9, size)) for size in ((64, 640), (96, 672))]

    def shows(camera, size):
        return camera.state == "live" and camera.newest and camera.newest.result.mask.shape == size

    for feed in feeds:
        feed.frame = lambda feed=feed: feed.picture  # without the strip that tells the time
    with ExitStack() as stack:
        cameras = stack.enter_context(closing(Cameras(1)))
        for name, feed in zip(("door", "yard"), feeds, strict=True):
            feed.start()
            stack.callback(feed.stop)
            cameras.add(Camera(name, feed.url, watcher))
        door, yard = cameras.all
        wait_until(lambda: shows(door, (64, 640)) and shows(yard, (96, 672)))
        for size, is_taken in ((1200, 1600), False), ((80, 656), True):
            feeds[0].stop()
            feeds[0].picture = flat(9, 200, 9, size)
            feeds[0].start()
            if is_taken:
                wait_until(lambda size=size: shows(door, size))
            else:
                wait_until(lambda: "door: an input of 1200×1600" in caplog.text)
                assert cameras.failure is None and yard.state == "live"
        assert caplog.text.count("door: an input") == 1
