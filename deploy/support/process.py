"""Settings for a process that is ours alone: the command's, or a Ray worker's.

A library leaves these to its host. A user's own variables win.
"""

import os
import warnings

_QUIET = {
    "OPENCV_LOG_LEVEL": "ERROR",  # it would warn at every try to reach a camera that is off
    "OPENCV_FFMPEG_LOGLEVEL": "-8",  # our own messages say what is wrong with a video
    "GLOG_minloglevel": "2",  # Paddle's
}


def quieten_libraries() -> None:
    """Call it before they are imported."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    # Or a camera that does not answer would keep all others from opening until it times out.
    os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")
    # Pillow warns of pictures that are within our own limit.
    warnings.filterwarnings("ignore", message=r"Image size \(\d+ pixels\) exceeds limit")


def leave_cores_to(device: str) -> None:
    """After a resize, OpenCV's threads keep spinning on the cores that the network then needs."""
    if "CPU" in device.split(",") and "OPENCV_FOR_THREADS_NUM" not in os.environ:
        import cv2

        cv2.setNumThreads(1)
