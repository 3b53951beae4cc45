"""Going on with a run from its shards: with the same model and options, and each picture once."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.model_file import ModelFile
from deploy.card.selection import Vocabulary, classes_from
from deploy.errors import ConfigError
from deploy.loading import exported
from deploy.media import url_names, urls
from deploy.media.sources import Source, Unreadable, expand, is_live, name_of
from deploy.pipelines.batch.job import Bookmark, Job
from deploy.pipelines.batch.shards import numbered
from deploy.support.atomic import atomic_write
from deploy.support.files import read_text, state_folder

# Hidden, so that whatever reads the whole folder still finds only lines.
MANIFEST = ".run.json"
_MODELS = ("the model", "--then", "--orientation")


class Manifest(BaseModel):
    """What a folder's shards were made with."""

    settings: dict[str, Any]  # all that changes a result, by flag
    url_key: str | None = None  # a tag by which the key behind the names of URLs is known
    # Where each run was started, seen from the folder, by the number of its first shard.
    working_folders: dict[int, str] = {}

    @classmethod
    def of(cls, job: Job, sources: list[str], folder: Path) -> "Manifest":
        """For a run that is about to write there. One that would mix results is refused."""
        ours, shards = cls(settings=_settings_of(job)), numbered(folder)
        if any(urls.is_url(x) and "#" in name_of(x) and not is_live(x) for x in sources):
            ours.url_key = url_names.all_hidden("")
        # Shards from before there were manifests are taken on trust.
        if shards and (path := folder / MANIFEST).exists():
            try:
                earlier = cls.model_validate_json(read_text(path))
            except ValidationError as error:
                raise ConfigError(
                    f"{path} is damaged. Delete it, if this run has the earlier one's model and "
                    "options."
                ) from error
            if differences := list(_differences(earlier.settings, ours.settings)):
                raise ConfigError(
                    f"the shards in {folder} are another run's: {'; '.join(differences)}. "
                    "Resume with the same as before, or name a new folder."
                )
            if None not in (keys := {earlier.url_key, ours.url_key}) and len(keys) > 1:
                raise ConfigError(
                    f"the shards in {folder} name their URLs by another key, so it cannot be told "
                    f"which are done. Copy the earlier run's url-key to {state_folder()}."
                )
            ours.url_key = ours.url_key or earlier.url_key
            ours.working_folders = earlier.working_folders
        here = os.path.relpath(Path.cwd(), folder.resolve())
        ours.working_folders[max(shards, default=-1) + 1] = here
        return ours

    def write(self, folder: Path) -> None:
        with atomic_write(folder / MANIFEST) as temporary:
            temporary.write_text(json.dumps(self.model_dump(), indent=2) + "\n")

    def working_folder(self, shard: int) -> str | None:
        first = max((number for number in self.working_folders if number <= shard), default=-1)
        return self.working_folders.get(first)


def _settings_of(job: Job) -> dict[str, Any]:
    file = ModelFile(exported(job.model))
    card, given = file.usable_card(), job.settings
    vocabulary = Vocabulary(card.labels, card.readout.classes if card.readout else None)
    names = classes_from(job.classes, card.labels) or []
    return {
        "the model": file.sha256,
        "--then": job.then and ModelFile(exported(job.then)).sha256,
        "--orientation": job.orientation and ModelFile(exported(job.orientation)).sha256,
        "--classes": sorted({i for name in names for i in vocabulary.ids_of(name)}) or None,
        "--precision": RuntimeSettings(precision=given["precision"]).precision,
        "--track": job.track,
        "--regions": None if job.min_area is None else True,
        "--min-area": job.min_area or None,
    } | {
        f"--{name.replace('_', '-')}": given[name]
        for name in ("threshold", "tile", "top_k", "bits", "reduced_decode")
    }


def _differences(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for name, value in now.items():
        if (earlier := before.get(name)) == value:
            continue
        if name in _MODELS and earlier and value:
            yield f"{name} was another file, whose SHA-256 starts with {earlier[:12]}"
        else:
            yield f"{name} was {_spoken(name, earlier)}, and is now {_spoken(name, value)}"


def _spoken(name: str, value: object) -> str:
    if value is None or value is False:
        return "not given"
    return "given" if value is True or name in _MODELS else json.dumps(value, ensure_ascii=False)


class Progress:
    """How far the runs that wrote a folder's shards came.

    A file is known by its real folder and its name, however a run spelled its path.
    """

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.saved: list[Path] = []
        self.last_track = 0
        self._cut: Bookmark | None = None  # in a video that may have more frames
        self._done = Counter[str]()  # since a source may be named twice
        for number, path in numbered(folder).items():
            start = manifest.working_folder(number)
            identify = _identifier(Path.cwd() if start is None else folder / start)
            try:
                for line in read_text(path).split("\n")[:-1]:
                    self._note(json.loads(line), identify)
            except (ValueError, LookupError, TypeError) as error:
                raise ConfigError(f"{path} is not a shard as this command writes them") from error
        if self._cut:
            self._done[self._cut.source] -= 1

    def _note(self, record: dict[str, Any], identify: Callable[[str], str]) -> None:
        source, frame, before = identify(record["source"]), record.get("frame"), self._cut
        goes_on = before and before.source == source and (frame is None or frame > before.frame)
        self._done[source] += not goes_on
        self._cut = None if frame is None else Bookmark(source, frame)
        entries = record.get("results", ())
        for name in filter(None, [record.get("saved"), *(x.get("crop") for x in entries)]):
            if self.saved[-1:] != [path := Path(identify(name))]:
                self.saved.append(path)
        self.last_track = max([self.last_track, *(x.get("track", 0) for x in entries)])

    def rest_of(self, source: Source) -> tuple[list[Source], Bookmark | None]:
        """The video that was cut short comes first, with the last of its frames that is done."""
        rest: list[Source] = []
        done, identify, bookmark = self._done.copy(), _identifier(Path.cwd()), None
        for single in expand(source):
            name = single.source if isinstance(single, Unreadable) else name_of(single)
            known_as = identify(name)
            if urls.is_url(single) and (old := url_names.name_in_old_shards(single)) in done:
                is_cut = self._cut is not None and self._cut.source == old
                known_as = old if done[old] > 0 or is_cut else known_as
            done[known_as] -= 1
            if done[known_as] >= 0:
                continue
            if self._cut and known_as == self._cut.source and not bookmark:
                rest.insert(0, single)
                bookmark = Bookmark(name, self._cut.frame)
            else:
                rest.append(single)
        return rest, bookmark


def _identifier(working_folder: Path) -> Callable[[str], str]:
    @cache
    def real(parent: Path) -> Path:
        # If nothing is there, the pictures or the shards have been moved since.
        there = working_folder / parent
        return Path(os.path.realpath(there if os.path.isdir(there) else parent))  # noqa: PTH112

    return lambda name: (
        name if urls.is_url(name) else str(real(Path(name).parent) / Path(name).name)
    )
