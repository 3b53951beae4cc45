"""Semantic segmentation."""

from deploy.tasks.segmentation.predictor import Segmenter as Segmenter
from deploy.tasks.segmentation.result import Mask as Mask
