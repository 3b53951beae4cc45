"""Find out which format a detector's labels have, and read them."""

from pathlib import Path

from deploy.errors import InputError
from deploy.evaluation.labels.coco import read_coco
from deploy.evaluation.labels.dota import is_dota, read_dota
from deploy.evaluation.labels.ground_truth import GroundTruth
from deploy.evaluation.labels.labelme import read_labelme
from deploy.evaluation.labels.matching import by_stem, file_for
from deploy.evaluation.labels.voc import read_voc
from deploy.evaluation.labels.yolo import read_yolo
from deploy.media.sources import pictures_in

FORMATS = "COCO JSON, or a folder of Pascal VOC XML, LabelMe JSON, YOLO text or DOTA text files"


def read_boxes(
    annotations: Path, images: Path, labels: list[str], has_keypoints: bool = False
) -> GroundTruth:
    """In a folder of several kinds, the first of those that names the pictures counts."""
    if not annotations.is_dir():
        if annotations.suffix.lower() == ".xml":
            return read_voc({annotations.stem: annotations}, images)
        if annotations.suffix.lower() != ".txt":
            return read_coco(annotations, images)
        raise InputError(
            f"for YOLO's or DOTA's labels, give the folder that holds {annotations.name}"
        )
    pictures = pictures_in(images)
    for suffix in (".xml", ".json", ".txt"):
        files = by_stem(annotations, suffix)
        if own := [file for picture in pictures if (file := file_for(picture, images, files))]:
            if suffix == ".txt" and is_dota(own):
                return read_dota(files, images)
            if suffix == ".txt":
                return read_yolo(annotations, files, images, labels, has_keypoints)
            return (read_voc if suffix == ".xml" else read_labelme)(files, images)
    raise InputError(f"no picture in {images} has a label file of its name. Give {FORMATS}.")
