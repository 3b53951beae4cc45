"""Top-down pose estimation."""

from deploy.tasks.pose.predictor import PoseEstimator as PoseEstimator
from deploy.tasks.pose.result import Keypoints as Keypoints
