"""A stream gives every page, and nothing else takes the first for the whole."""

import io
import os
import threading

import pytest
from PIL import Image, ImageSequence

import deploy
from deploy.media import stream_frames
from deploy.media.pictures.decoding import decode
from deploy.media.sources import one_frame_each
from tests.media.cameras import HttpCamera
from tests.tiny_models import colour_classifier

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

COLOURS = ["red", "green", "blue"]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return deploy.load(colour_classifier(tmp_path_factory.mktemp("m")), tune=False)


def paged(kind, tags=({}, {}, {})):
    first, *rest = pages = [Image.new("RGB", (32, 32), colour) for colour in COLOURS]
    for page, own in zip(pages, tags, strict=True):
        page.encoderinfo = {"tiffinfo": own}
    first.save(buffer := io.BytesIO(), kind, save_all=True, append_images=rest, tiffinfo=tags[0])
    return buffer.getvalue()


def names(results):
    return [result.names[0] for result in results]


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG", "WEBP"])
def test_a_stream_gives_every_page(kind, classifier, tmp_path):
    (path := tmp_path / f"a.{kind}").write_bytes(content := paged(kind))
    with Image.open(path) as image:
        for source in (path, tmp_path, content, image, [image], ImageSequence.Iterator(image)):
            results = list(classifier.stream(source))
            assert names(results) == COLOURS
            assert [result.frame.index for result in results] == [0, 1, 2]
        assert names(map(classifier.predict, ImageSequence.Iterator(image))) == COLOURS


def test_a_url_and_a_pipe_give_every_page(classifier, tmp_path):
    (server := HttpCamera(None)).start()
    server.files["/a.tif"] = paged("TIFF")
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[paged("TIFF")], daemon=True).start()
    assert names(classifier.stream([f"{server.root}/a.tif", pipe])) == COLOURS * 2
    server.stop()


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG"])
def test_an_image_whose_file_is_closed_gives_the_page_that_it_holds(kind, classifier, tmp_path):
    (tmp_path / "a").write_bytes(paged(kind))
    with Image.open(tmp_path / "a") as image:
        image.load()
    assert names(classifier.stream(image)) == ["red"]


def test_a_page_that_is_long_past_is_read_again(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(stream_frames, "MOST_BYTES_KEPT", 1)
    (tmp_path / "a.tif").write_bytes(paged("TIFF"))
    results = list(classifier.stream(tmp_path))
    assert names(classifier.predict([result.frame.image for result in results])) == COLOURS


def test_one_result_is_refused_for_pages_and_is_the_first_of_an_animation(classifier, tmp_path):
    (scan := tmp_path / "a.tif").write_bytes(paged("TIFF"))
    (animation := tmp_path / "a.gif").write_bytes(paged("GIF"))
    for picture in (scan, scan.read_bytes(), [scan]):
        with pytest.raises(deploy.InputError, match=r"several pages.*stream\(\)"):
            classifier.predict(picture)
    assert names(classifier.predict([animation])) == ["red"]
    assert names(classifier.stream(one_frame_each([animation] * 2))) == ["red"] * 2


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        (paged("MPO"), "red"),
        (paged("TIFF", [{}, {254: 1}, {255: 2}]), "red"),
        (paged("TIFF", [{254: 1}, {254: 0}, {254: 4}]), "green"),
    ],
    ids=["MPO", "thumbnails last", "thumbnail first"],
)
def test_previews_are_no_pages(content, colour, classifier):
    assert names([classifier.predict(content), *classifier.stream(content)]) == [colour] * 2
    assert decode(content).shape == (32, 32, 3)
