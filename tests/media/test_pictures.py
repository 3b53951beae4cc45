"""Pictures as people have them give the clean picture's pixels, or a message with the cause."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import deploy
from deploy.errors import TooLargeError
from deploy.media import drawing_style
from deploy.media.pictures.decoding import decode, save

RGB = np.kron(
    np.uint8([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]]),
    np.ones((16, 24, 1), np.uint8),
)
BGR = RGB[..., ::-1]
GREY = np.arange(32 * 48, dtype=np.uint8).reshape(32, 48)


def in_every_form(path):
    with Image.open(path) as image:
        return [decode(path), decode(str(path)), decode(path.read_bytes()), decode(image)]


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", "RGB"), ("a.png", "RGBA"), ("a.png", "P"), ("a.gif", "P"), ("a.webp", "RGB"),
     ("a.tiff", "CMYK"), ("a.bmp", "RGB"), ("街道 照片.JPG", "RGB"), ("a.jpg", "CMYK")],
)  # fmt: skip
def test_colour_files(name, mode, tmp_path):
    finest = {} if "tiff" in name else {"quality": 100, "subsampling": 0, "lossless": True}
    Image.fromarray(RGB).convert(mode).save(tmp_path / name, **finest)
    first, *others = in_every_form(tmp_path / name)
    assert np.abs(first.astype(int) - BGR).max() <= (2 if "jpg" in name.lower() else 0)
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("pixels", [GREY, GREY.astype(np.uint16) * 257], ids=["8-bit", "16-bit"])
def test_grey_files(name, pixels, tmp_path):
    Image.fromarray(pixels).save(tmp_path / name)
    assert all(np.array_equal(x, np.dstack([GREY] * 3)) for x in in_every_form(tmp_path / name))


def test_sixteen_bit_colour(tmp_path):
    save(tmp_path / "deep.png", BGR.astype(np.uint16) * 257)
    assert np.array_equal(decode(tmp_path / "deep.png"), BGR)


def test_every_exif_orientation_comes_out_upright(shared):
    photos = sorted((shared / "exif").glob("*.jpg"))
    upright = decode(photos[0]).astype(int)
    assert len(photos) == 8
    for photo in photos:
        first, *others = in_every_form(photo)
        assert np.abs(first - upright).mean() < 5
        assert all(np.array_equal(first, other) for other in others)


def test_arrays_in_any_layout():
    frozen = BGR.copy()
    frozen.flags.writeable = False
    with_alpha = np.dstack([BGR, GREY | 255])
    for array in (BGR, frozen, np.asfortranarray(BGR), with_alpha, BGR.astype(np.uint16) * 257):
        assert np.array_equal(decode(array), BGR)
    for array in (GREY, GREY[..., None]):
        assert np.array_equal(decode(array), np.dstack([GREY] * 3))


def encoded(kind):
    buffer = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(
        buffer, kind
    )
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (BGR / 255, "uint8"),
        (BGR.transpose(2, 0, 1), r"transpose\(1, 2, 0\)"),
        (BGR[None], "as a list"),
        (BGR[:0], "empty"),
        (None, "cv2.imread"),
        ("missing.jpg", "missing.jpg: No such file"),
        (b"", "damaged"),
        (b"<html>", "damaged"),
        (encoded("JPEG")[:1500], "truncated"),
        (encoded("PNG")[:1500], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pictures_name_the_cause(picture, message):
    with pytest.raises(deploy.InputError, match=message):
        decode(picture)


@pytest.mark.parametrize("side", [12_000, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_header_is_refused_before_decoding(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    png = encoded("PNG")
    with pytest.raises(TooLargeError, match="120,000,000 pixels"):
        decode(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


def drawn(name, picture=None):
    found = deploy.Detections(
        np.float32([[40, 50, 120, 90]]), np.float32([0.9]), np.array([3]), [name]
    )
    return found.draw(np.zeros((100, 200, 3), np.uint8) if picture is None else picture)


def test_boxes_are_drawn_where_they_are_on_a_rotated_photo(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (100, 200)).save(tmp_path / "turned.jpg", exif=exif)
    picture = drawn("traffic light", tmp_path / "turned.jpg")
    assert picture.shape == (100, 200, 3)
    assert (
        picture[90, 80].tolist()
        == picture[70, 120].tolist()
        == list(drawing_style.colour_of(3)[::-1])
    )
    assert not picture[70, 80].any()


def test_chinese_labels_get_their_own_glyphs():
    if drawing_style._font_for("行人", 13) is None:
        pytest.skip("needs a CJK font, such as fonts-wqy-microhei")
    assert not np.array_equal(drawn("行人"), drawn("汽车"))


def test_a_label_that_no_font_has_is_drawn_as_its_class():
    assert np.array_equal(drawn("\U000f0001"), drawn("class 3"))


def test_a_mask_is_tinted_and_gets_a_legend():
    mask = np.zeros((100, 200), np.uint8)
    mask[50:] = 1
    picture = deploy.Mask(mask, ["background", "road"]).draw(np.zeros((100, 200, 3), np.uint8))
    assert picture[75, 150].any() and not picture[25, 150].any()
    assert picture[5, 5].tolist() == list(drawing_style.colour_of(1)[::-1])
