"""Predicting many files on a Ray cluster, with one compiled model to a worker."""

import logging
import math
import os
import pickle
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import ConfigError, DeployError
from deploy.media.sources import Source, Unreadable, expand, is_live, name_of
from deploy.pipelines.batch.job import Job
from deploy.pipelines.records import error_record
from deploy.support.extras import require
from deploy.support.process import leave_cores_to, quieten_libraries
from deploy.support.wording import counted
from deploy.tasks.base.result import Record

log = logging.getLogger(__name__)

# A task is what a failed worker's successor repeats.
MOST_FILES_PER_TASK = 64
# Several tasks to a worker let the fast ones take more.
TASKS_PER_WORKER = 4


def records_on_ray(address: str, job: Job, source: Source) -> Generator[Record, None, None]:
    """What the job gives here, in the same order.

    Every machine must see the model and the files at the same paths as this one.
    """
    files = []
    for single in expand(source):
        if isinstance(single, Unreadable):
            yield error_record(single.source, single.error)
        elif isinstance(single, Path) and not is_live(single):
            files.append(os.fsencode(single))
        else:
            raise ConfigError(f"Ray reads only files and folders, not {name_of(single)}")
    if not files:
        return

    ray = _connect(address)
    try:
        for row in _predictions(ray, job, files).iter_rows():
            if isinstance(record := pickle.loads(row["record"]), DeployError):
                raise DeployError(f"on a Ray worker: {record}")
            yield record
    except ray.exceptions.RayError as error:
        raise DeployError(f"Ray could not finish: {error}") from error
    finally:
        ray.shutdown()


def _connect(address: str) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        # Ray reads this as "one machine" on any system, and then listens on loopback alone.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    require("ray.data", "ray")
    ray = require("ray", "ray")
    try:
        ray.init(address, include_dashboard=False, log_to_driver=False, logging_level="ERROR")
    except (ConnectionError, ValueError) as error:
        raise ConfigError(
            f"cannot reach Ray at {address}: {error}\n"
            "Give the head's HOST:PORT, 'auto' on a machine of the cluster, or 'local'."
        ) from error
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    return ray


def _predictions(ray: Any, job: Job, files: list[bytes]) -> Any:
    cores = job.settings.get("threads") or 1
    room = sum(
        int(node["Resources"].get("CPU", 0) // cores) for node in ray.nodes() if node["Alive"]
    )
    if not room:
        raise ConfigError(f"no machine of the cluster has {cores} cores. Lower --threads.")
    workers = min(room, len(files))
    tasks = max(workers * TASKS_PER_WORKER, math.ceil(len(files) / MOST_FILES_PER_TASK))
    log.info("Running %s on up to %s.", counted(len(files), "file"), counted(workers, "worker"))
    dataset = ray.data.from_items(
        [{"file": file} for file in files], override_num_blocks=min(tasks, len(files))
    )
    # Ray Data restarts a dead worker, repeats its task, and delivers each task's rows once.
    return dataset.map_batches(
        _Worker,
        fn_constructor_args=(
            str(Path.cwd()),
            replace(job, settings=job.settings | {"threads": cores}),
        ),
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=workers, max_size=workers),
        num_cpus=cores,
    )


class _Worker:
    def __init__(self, folder: str, job: Job) -> None:
        self._folder, self._job, self._is_loaded = folder, job, False

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list[Any]]:
        files = [Path(os.fsdecode(file)) for file in batch["file"]]
        # Returned and not raised, or Ray would bury the message in its own traceback.
        try:
            if not self._is_loaded:
                self._load()
            done: list[Any] = list(self._job.records(files))
        except DeployError as error:
            done = [DeployError(str(error))]
        # As bytes, or Ray would try to make columns of them.
        return {"record": [pickle.dumps(each) for each in done]}

    def _load(self) -> None:
        # Relative paths then work, and are printed, as in a single process.
        if Path(self._folder).is_dir():
            os.chdir(self._folder)
        quieten_libraries()
        leave_cores_to(self._job.load().device)
        self._is_loaded = True
