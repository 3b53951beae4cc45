"""`deploy run --check`: a picture from each camera, with its lines and zones."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from deploy.errors import InputError
from deploy.media.pictures import save
from deploy.media.sources import is_live
from deploy.media.urls import is_url
from deploy.media.video import VideoReader
from deploy.pipelines.naming import Names, plain
from deploy.pipelines.site.schema import CameraSection, Site
from deploy.pipelines.site.watching import warn_of_stray_points
from deploy.pipelines.tracking.scene import Scene
from deploy.tasks.base.result import Record


def save_stills(site: Site, folder: Path) -> Iterator[Record]:
    """All at once, since each camera that is away takes a time-out."""
    names = Names([])
    paths = [names.claim(folder, plain(name, "camera"), ".jpg")[0] for name in site.cameras]
    with ThreadPoolExecutor(len(paths)) as pool:
        yield from pool.map(_still, site.cameras, site.cameras.values(), paths)


def _still(name: str, camera: CameraSection, path: Path) -> Record:
    is_stream = is_live(camera.source)
    source = camera.source if is_stream or is_url(camera.source) else Path(camera.source)
    try:
        with closing(VideoReader(source, f"cameras.{name}.source", is_stream)) as video:
            pixels = next(iter(video))
    except InputError as error:
        return {"camera": name, "error": str(error)}
    height, width = pixels.shape[:2]
    warn_of_stray_points(name, scene := Scene(camera.places()), (height, width))
    save(path, scene.draw(pixels))
    return {"camera": name, "width": width, "height": height, "saved": str(path)}
