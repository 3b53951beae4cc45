"""What a file's name says that it holds."""

# Some cannot be decoded, and are here so that a folder of them is reported and not skipped.
PICTURE_SUFFIXES = {
    ".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg",
    ".jpg", ".mpo", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp",
}  # fmt: skip
# A URL that ends in one of these is as likely to be a camera as a file.
STREAMING_SUFFIXES = {
    ".264", ".265", ".asf", ".flv", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".ts",
}  # fmt: skip
VIDEO_SUFFIXES = STREAMING_SUFFIXES | {
    ".3g2", ".3gp", ".avi", ".dav", ".f4v", ".m2ts", ".m2v", ".m4v", ".mkv", ".mov", ".mp4",
    ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".vob", ".webm", ".wmv", ".y4m",
}  # fmt: skip
MEDIA_SUFFIXES = PICTURE_SUFFIXES | VIDEO_SUFFIXES
# What usually lies beside pictures, and is skipped without a word.
COMPANION_SUFFIXES = {
    "", ".csv", ".db", ".ini", ".json", ".jsonl", ".log", ".md", ".txt", ".xml", ".xmp", ".yaml",
    ".yml",
}  # fmt: skip
