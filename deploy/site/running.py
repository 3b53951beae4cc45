"""A site's models, outputs and cameras, put together."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import deploy
from deploy.errors import ConfigError, InputError
from deploy.media.sources import is_live, name_of
from deploy.media.urls import is_url
from deploy.media.video.reader import VideoReader
from deploy.pipelines.chain import Chain, chain_of, need_boxes
from deploy.site.camera_events import SiteWatcher
from deploy.site.cameras import Camera, Cameras
from deploy.site.config import blaming
from deploy.site.outputs.dispatch import Dispatch
from deploy.site.schema import Site
from deploy.support.files import digest
from deploy.tasks.base.predictor import Predictor, runner_of


def load_models(site: Site, **settings: Any) -> tuple[Predictor[Any], Chain | None]:
    """`settings` are those of `deploy.load`, and come before the file's."""
    settings = {"device": site.device, "precision": site.precision} | settings
    with blaming("model"):
        need_boxes(detector := deploy.load(site.model, **settings), "a site")
    for prefix, own in {"": site, **{f"cameras.{k}.": x for k, x in site.cameras.items()}}.items():
        with blaming(f"{prefix}classes"):
            runner_of(detector).selection(classes=own.classes)
        with blaming(f"{prefix}threshold"):
            runner_of(detector).selection(own.threshold)
    detector.classes, detector.threshold = site.classes, site.threshold or {}
    with blaming("then"):
        if site.orientation and not site.then:
            raise ConfigError("`orientation` is for a text recogniser, and none is named here")
        return detector, chain_of(detector, site.then, site.orientation, **settings)


def named_classes(site: Site) -> list[str]:
    sections = (site, *site.cameras.values())
    return [name for each in sections for name in (*(each.classes or ()), *(each.threshold or ()))]


def swap_model(cameras: Cameras, detector: Predictor[Any], chain: Chain | None) -> None:
    for camera in cameras.all:
        assert isinstance(camera.watcher, SiteWatcher)
        camera.watcher.offer(detector, chain)


@contextmanager
def running(
    site: Site, detector: Predictor[Any], chain: Chain | None, dispatch: Dispatch
) -> Iterator[Cameras]:
    with closing(Cameras(runner_of(detector).at_once)) as cameras:
        for name, own in site.cameras.items():
            recording = None if is_live(own.source) else _identity_of(own.source)
            record = dispatch.record.camera(name, recording)
            watcher = SiteWatcher(name, site, detector, chain, dispatch.emit, record)
            cameras.add(Camera(name, own.source, watcher))
        del detector, chain  # or they would stay in memory after a swap
        try:
            yield cameras
        except BaseException:
            dispatch.hurry()
            raise


def _identity_of(video: str) -> str:
    """The same for every copy of a file. One behind a URL is known by its length and its start."""
    with suppress(OSError, InputError):  # its camera will say why it cannot be read
        if not is_url(video):
            return digest([Path(video)])
        with closing(VideoReader(video, name_of(video))) as reader:
            start = sha256(next(iter(reader)).tobytes()).hexdigest()
            return digest([], name_of(video), reader.stated_frames, start)
    return uuid4().hex


def is_of_files(site: Site) -> bool:
    return not any(is_live(camera.source) for camera in site.cameras.values())
