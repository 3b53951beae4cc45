"""`deploy run --check`: a picture from each camera, with its lines and zones."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from deploy.errors import InputError
from deploy.media.pictures.decoding import save
from deploy.media.sources import is_live
from deploy.media.urls import is_url
from deploy.media.video.reader import VideoReader
from deploy.pipelines.output_names import Names, plain
from deploy.pipelines.tracking.scene import Scene
from deploy.site.record.reader import recorded_size
from deploy.site.scaling import ScaledPlaces
from deploy.site.schema import Site
from deploy.tasks.base.result import Record


def save_stills(site: Site, folder: Path) -> Iterator[Record]:
    """All at once, since each camera that is away takes a time-out."""
    names = Names([])
    paths = [names.claim(folder, plain(name, "camera"), ".jpg")[0] for name in site.cameras]
    with ThreadPoolExecutor(len(paths)) as pool:
        yield from pool.map(partial(_still, site), site.cameras, paths)


def _still(site: Site, name: str, path: Path) -> Record:
    camera = site.cameras[name]
    is_stream = is_live(camera.source)
    source = camera.source if is_stream or is_url(camera.source) else Path(camera.source)
    try:
        with closing(VideoReader(source, f"cameras.{name}.source", is_stream)) as video:
            pixels = next(iter(video))
    except InputError as error:
        return {"camera": name, "error": str(error)}
    height, width = pixels.shape[:2]
    layout = ScaledPlaces(
        name, camera, lambda place, points, _: recorded_size(site, name, place, points)
    )
    layout.fit((height, width))
    save(path, Scene(layout.places).draw(pixels))
    return {"camera": name, "width": width, "height": height, "saved": str(path)}
