"""For scripts/soak: `deploy run` on four 720p H.264 cameras, across which a picture slides."""

import json
import threading
import time
from base64 import b64decode
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

import av
import cv2
import httpx
import numpy as np
import psutil

from deploy.media.pictures.decoding import decode
from tests.media.cameras import FPS, PASSWORD, RtspServer, stamp_of, stamped, wait_until
from tests.server.serving import serving
from tests.site.shop import Broker

WIDTH, HEIGHT, FRAMES = 1280, 720, 8 * FPS
NAMES = ("door", "till", "yard", "store")
MOST_LAG_SECONDS, MOST_MEMORY_GROWTH, MOST_SHARE_WHEN_STILL = 0.5, 0.05, 0.5
OUTAGE_SECONDS = 20


def _encoded(subject: Path, is_moving: bool) -> list[bytes]:
    """Once, since four encoders would leave a small machine nothing. Frames hold their numbers."""
    sprite, rng = cv2.resize(decode(subject), (640, 480)), np.random.default_rng(0)
    noises = rng.normal(0, 2, (7, HEIGHT, WIDTH, 1)).astype(np.int16)
    codec = av.CodecContext.create("libx264", "w")
    codec.width, codec.height, codec.pix_fmt = WIDTH, HEIGHT, "yuv420p"
    codec.time_base, codec.bit_rate, codec.gop_size = Fraction(1, FPS), 2_000_000, FPS
    codec.options, packets = {"preset": "veryfast", "tune": "zerolatency"}, []
    for number in range(FRAMES):
        pixels = np.full((HEIGHT, WIDTH, 3), 110, np.int16)
        left = round(640 * abs(2 * number / FRAMES - 1)) if is_moving else 0
        pixels[150:630, left : left + 640] = sprite
        pixels = (pixels + noises[number % 7]).clip(0, 255).astype(np.uint8)
        pixels[:20, :640] = stamped(pixels, number * is_moving)[:20]
        frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
        frame.pts = number
        packets += map(bytes, codec.encode(frame))
    return packets


class _Camera(RtspServer):
    def __init__(self, folder: Path, packets: list[bytes]) -> None:
        super().__init__(folder)
        self.packets, self.sent = packets, [0.0] * FRAMES

    def start(self) -> None:
        super().start()
        threading.Thread(target=self._publish, daemon=True).start()
        self.wait_for_publisher()

    def _publish(self) -> None:
        with suppress(av.FFmpegError):  # until its server is killed
            output = av.open(self.url, "w", "rtsp", options={"rtsp_transport": "tcp"})
            stream, started = output.add_stream("libx264", FPS), time.monotonic()
            stream.width, stream.height = WIDTH, HEIGHT
            for number in count():
                time.sleep(max(0, started + number / FPS - time.monotonic()))
                if number % FPS == 0:  # at a key frame
                    packets = self.packets
                packet = av.Packet(packets[number % FRAMES])
                packet.stream, packet.time_base = stream, Fraction(1, FPS)
                packet.pts = packet.dts = number
                self.sent[number % FRAMES] = time.monotonic()
                output.mux(packet)


class _Site:
    def __init__(self, process: Any, url: str, cameras: dict[str, _Camera], broker: Broker) -> None:
        self.process, self.cameras, self.broker = psutil.Process(process.pid), cameras, broker
        self.client = httpx.Client(base_url=url, timeout=30)

    def metric(self, name: str, camera: str) -> float:
        text = self.client.get("/metrics").text
        return float(text.partition(f'deploy_camera_{name}{{camera="{camera}"}} ')[2].split()[0])

    def lag(self, camera: str) -> float | None:
        """From the sending of a frame until a client has its drawing."""
        answer = self.client.get("/live", params={"camera": camera, "draw": True})
        if not answer.content:
            return None
        now, drawing = time.monotonic(), decode(b64decode(answer.json()["drawing"].split(",")[1]))
        return now - self.cameras[camera].sent[stamp_of(drawing[:, :160]) % FRAMES]


@contextmanager
def _running(model: str, packets: list[bytes], scratch: Path) -> Iterator[_Site]:
    cameras, broker = {name: _Camera(scratch, packets) for name in NAMES}, Broker(scratch)
    gate = {"gate": [[WIDTH // 2, 100], [WIDTH // 2, HEIGHT]]}
    fields = {
        "model": str(Path(model).absolute()),
        "cameras": {name: {"source": x.url, "lines": gate} for name, x in cameras.items()},
        "snapshots": {"folder": "evidence", "max_size": "20MB"},
        "mqtt": {"url": f"mqtt://shop:{PASSWORD}@127.0.0.1:{broker.port}"},
    }
    (path := scratch / "site.yml").write_text(json.dumps(fields))
    with ExitStack() as stack:
        for part in (broker, *cameras.values()):
            part.start()
            stack.callback(part.stop)
        printed = stack.enter_context((scratch / "events.jsonl").open("w"))
        process, url = stack.enter_context(serving(path, command="run", stdout=printed))
        site = _Site(process, url, cameras, broker)
        wait_until(lambda: all(site.metric("connected", name) for name in NAMES))
        yield site


def _interrupt(part: Any, after: float) -> threading.Thread:
    def restart() -> None:
        part.stop()
        time.sleep(OUTAGE_SECONDS)
        part.start()

    (timer := threading.Timer(after, restart)).start()
    return timer


def four_cameras(model: str, seconds: float, subject: Path, scratch: Path) -> dict[str, Any]:
    """Lag, fairness, memory and events of four cameras, while one and the broker go and come."""
    lags: dict[str, list[float]] = {name: [] for name in NAMES}
    with _running(model, _encoded(subject, True), scratch) as running:
        outages = [(running.cameras["yard"], seconds / 3), (running.broker, seconds * 2 / 3)]
        timers, resident = [_interrupt(*each) for each in outages], []
        started = time.monotonic()
        for turn in count():
            time.sleep(0.5)
            if (lag := running.lag(name := NAMES[turn % len(NAMES)])) is not None:
                lags[name].append(lag)
            resident.append(running.process.memory_info().rss / 1e6)
            if time.monotonic() > started + seconds and not any(x.is_alive() for x in timers):
                break
        elapsed = time.monotonic() - started
        rates = [running.metric("inferences_total", name) / elapsed for name in NAMES]
        events = list(map(json.loads, (scratch / "events.jsonl").read_text().split("\n")[:-1]))

        def lost() -> set[str]:
            return {x["id"] for x in events} - {x["id"] for _, x in running.broker.messages[:]}

        with suppress(AssertionError):
            wait_until(lambda: not lost(), 20)
    medians = [float(np.median(each)) for each in lags.values()]
    tenths = [float(np.median(part)) for part in np.array_split(resident, 10)]
    growth, kinds = max(tenths[1:]) / tenths[1] - 1, Counter(x["event"] for x in events)
    return {
        "median_lag_s": np.round(medians, 3).tolist(),
        "worst_lag_s": max(map(max, lags.values())),
        "frames_a_second": np.round(rates, 1).tolist(),
        "median_mb_by_tenth": np.round(tenths, 1).tolist(),
        "events": kinds,
        "crossings": Counter(x["camera"] for x in events if x["event"] == "crossed"),
        "lost_events": len(lost()),
        "passed": max(medians) < MOST_LAG_SECONDS
        and min(rates) > 0.75 * max(rates)
        and growth < MOST_MEMORY_GROWTH
        and (kinds["camera_lost"], kinds["camera_back"], len(lost())) == (1, 1, 0),
    }


def idle(model: str, seconds: float, subject: Path, scratch: Path) -> dict[str, Any]:
    """The processor time of four still cameras against four busy ones, in three turns."""
    clips, cores = {is_moving: _encoded(subject, is_moving) for is_moving in (True, False)}, []
    with _running(model, clips[True], scratch) as running:
        for is_moving in (True, False) * 3:
            for camera in running.cameras.values():
                camera.packets = clips[is_moving]
            time.sleep(4)
            cores.append(running.process.cpu_percent(seconds) / 100)
    shares = np.divide(cores[1::2], cores[::2])
    return {
        "busy_cores": np.round(cores[::2], 2).tolist(),
        "still_cores": np.round(cores[1::2], 2).tolist(),
        "share": np.round(shares, 2).tolist(),
        "passed": bool(np.median(shares) < MOST_SHARE_WHEN_STILL),
    }
