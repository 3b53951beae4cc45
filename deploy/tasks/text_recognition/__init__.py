"""Text recognition: what a line of text says."""

from deploy.tasks.text_recognition.predictor import TextRecognizer as TextRecognizer
from deploy.tasks.text_recognition.result import Text as Text, TextLines as TextLines
