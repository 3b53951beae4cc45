"""Deep, transparent and unusual files give the plain picture's pixels, or are refused by name."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

import deploy
from deploy.evaluation.labels.masks import read_mask
from deploy.media.pictures.decoding import decode, upright_size

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BGR = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
GREY = BGR[..., 0]


def as_bgr(pixels):
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)


def deep(pixels, bits):
    return pixels.astype(np.uint16) << bits - 8


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def tiff(samples, **changed):
    """One uncompressed strip of RGB or grey samples, with tags by name."""
    channels = samples.shape[2] if samples.ndim == 3 else 1
    data = changed.pop("data", samples.tobytes())
    tags = {
        "width": (256, samples.shape[1]), "height": (257, len(samples)),
        "bits": (258, 8 * samples.itemsize), "photometric": (262, 1 + (channels > 1)),
        "offset": (273, 8), "orientation": (274, 1), "channels": (277, channels),
        "bytes": (279, len(data)), "largest": (281, 65535), "planar": (284, 1),
        "format": (339, " uif".index(samples.dtype.kind)),
    }  # fmt: skip
    entries = [struct.pack("<HHII", tag, 3, 1, changed.get(x, n)) for x, (tag, n) in tags.items()]
    header = b"II*\0" + struct.pack("<I", 8 + len(data))
    return b"".join([header, data, struct.pack("<H", len(tags)), *entries, bytes(4)])


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("pixels", [GREY, BGR], ids=["grey", "colour"])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
def test_sixteen_bit_files_of_any_depth(suffix, pixels, bits, tmp_path):
    cv2.imwrite(str(path := tmp_path / f"a{suffix}"), deep(pixels, bits))
    with Image.open(path) as image:
        for picture in (path, path.read_bytes(), deep(pixels, bits), image, pixels):
            assert np.array_equal(decode(picture, bits=bits), as_bgr(pixels))
    if bits == 16:
        assert np.array_equal(decode(path), as_bgr(pixels))
    else:
        with Image.open(path) as image:
            for picture in (path, path.read_bytes(), deep(pixels, bits), image):
                with pytest.raises(deploy.InputError, match=f"--bits {bits} .*--bits 16"):
                    decode(picture)
        assert np.array_equal(decode(path, bits=16), as_bgr(deep(pixels, bits) >> 8))


def png(samples, significant):
    content = cv2.imencode(".png", samples)[1].tobytes()
    chunk = b"sBIT" + bytes([significant] * np.atleast_3d(samples).shape[2])
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return content[:33] + framed + content[33:]


FINE = deep(GREY, 12) + (BGR[..., 1] & 15)
OPAQUE = np.dstack([deep(BGR, 12), np.full(GREY.shape, 4095, np.uint16)])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        pytest.param(png(FINE, 12), GREY, id="sBIT"),
        pytest.param(png(deep(BGR, 10), 10), BGR, id="sBIT in colour"),
        pytest.param(png(OPAQUE, 12), BGR, id="sBIT with alpha"),
        pytest.param(png(FINE << 4, 12), GREY, id="widened"),
        pytest.param(png(FINE >> 3 << 4, 12), GREY >> 3, id="widened and dark"),
        pytest.param(png(FINE, 10), None, id="a false sBIT"),
        pytest.param(tiff(FINE, largest=4095), GREY, id="MaxSampleValue"),
        pytest.param(tiff(deep(BGR[..., ::-1], 14), largest=16383), BGR, id="the same in colour"),
        pytest.param(tiff(FINE, largest=1023), None, id="a false MaxSampleValue"),
        pytest.param(tiff(FINE * 0), GREY * 0, id="black"),
    ],
)
def test_a_noted_depth_is_obeyed_if_the_samples_bear_it_out(content, expected):
    image = Image.open(io.BytesIO(content))
    for picture in (content, image, image):  # drawing reads an image a second time
        if expected is None:
            with pytest.raises(deploy.InputError, match="--bits 12"):
                decode(picture)
        else:
            assert np.array_equal(decode(picture), as_bgr(expected))


def test_deep_colour_in_jpeg_2000():
    pixels = np.tile(BGR, (2, 1, 1))
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000]
    content = cv2.imencode(".jp2", deep(pixels, 12), lossless)[1].tobytes()
    assert np.array_equal(decode(content, bits=12), pixels)
    with pytest.raises(deploy.InputError, match="--bits 12"):
        decode(content)
    assert np.array_equal(decode(saved(Image.fromarray(BGR), "JPEG2000")), BGR[..., ::-1])


def test_bits_win_over_a_note():
    assert np.array_equal(decode(png(FINE, 12), bits=16), as_bgr(GREY >> 4))


def test_a_sixteen_bit_mask_keeps_its_small_class_ids(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), GREY.astype(np.uint16))
    assert np.array_equal(read_mask(tmp_path / "a.png"), GREY)


def test_too_few_bits_are_refused(demo_onnx):
    with pytest.raises(deploy.InputError, match="up to 4080, and so has more than 10 bits"):
        decode(deep(BGR, 12), bits=10)
    for bits in (7, 17, 10.5, "10"):
        with pytest.raises(deploy.ConfigError, match="from 8 to 16"):
            deploy.load(demo_onnx, bits=bits)


@pytest.mark.parametrize("bits", [None, 10])
def test_a_file_that_states_its_depth_needs_no_bits(bits):
    pgm = b"P5 40 24 1023\n" + (deep(GREY, 10) + 2).astype(">u2").tobytes()
    assert np.array_equal(decode(pgm, bits=bits), as_bgr(GREY))
    twelve = np.pad(np.unpackbits(GREY[..., None], -1), [(0, 0), (0, 0), (0, 4)])
    packed = tiff(GREY, bits=12, data=np.packbits(twelve).tobytes())
    assert np.array_equal(decode(packed, bits=bits), as_bgr(GREY))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("pixels", [GREY, BGR], ids=["grey", "colour"])
def test_deep_files_come_upright(pixels, orientation, tmp_path):
    exif, rgb = Image.Exif(), pixels[..., ::-1] if pixels.ndim == 3 else pixels
    exif[0x0112] = orientation
    plain = saved(Image.fromarray(rgb), "PNG", exif=exif)
    start = plain.index(b"eXIf") - 4
    chunk = plain[start : start + 12 + int.from_bytes(plain[start : start + 4], "big")]
    png = cv2.imencode(".png", deep(pixels, 12))[1].tobytes()
    for content in (tiff(deep(rgb, 12), orientation=orientation), png[:33] + chunk + png[33:]):
        assert np.array_equal(decode(content, bits=12), decode(plain))
        (tmp_path / "a").write_bytes(content)
        assert upright_size(tmp_path / "a") == decode(plain).shape[1::-1]


@pytest.mark.parametrize(
    ("content", "bits", "expected"),
    [
        (tiff(~deep(GREY, 16), photometric=0), None, GREY),
        (tiff(~GREY, photometric=0), None, GREY),
        (tiff(deep(GREY, 12).astype(np.int32)), 12, GREY),
        (tiff(deep(BGR, 16), planar=2), None, "planar TIFF"),
        (tiff(GREY.astype(np.int32)), None, "32-bit"),
        (tiff(GREY.astype(np.uint32) << 20), 16, "32-bit"),
        (tiff(GREY.astype(np.int16) - 100), None, "signed"),
        (tiff(GREY.astype(np.float32)), None, "floats"),
        (cv2.imencode(".png", deep(BGR, 12))[1].tobytes()[:900], 12, "truncated"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99), None, "HEIC.*JPEG"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic" + bytes(99), None, "HEIC.*JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_right_or_refused(content, bits, expected):
    if isinstance(expected, str):
        with pytest.raises(deploy.InputError, match=expected):
            decode(content, bits=bits)
    else:
        assert np.array_equal(decode(content, bits=bits), as_bgr(expected))


INK = np.zeros((1, 3, 4), np.uint8)
INK[..., 3] = 255, 128, 0


@pytest.mark.parametrize(
    "content",
    [
        saved(Image.fromarray(INK), "PNG"),
        saved(Image.fromarray(INK).convert("LA"), "PNG"),
        saved(Image.fromarray(INK).quantize(), "PNG"),
        saved(Image.fromarray(INK), "TIFF"),
        saved(Image.fromarray(INK), "WEBP", lossless=True),
        cv2.imencode(".png", INK.astype(np.uint16) * 257)[1].tobytes(),
        saved(Image.fromarray(np.uint8([[0, 127, 9]])), "PNG", transparency=9),
        saved(Image.fromarray(np.uint8([[0, 127, 9]])), "GIF", transparency=9),
    ],
    ids=range(8),
)
def test_transparent_files_lie_on_white(content):
    for picture in (content, Image.open(io.BytesIO(content))):
        assert decode(picture).tolist() == [[[0] * 3, [127] * 3, [255] * 3]]


def test_an_array_lies_on_white_as_its_file_does_unless_its_alpha_is_padding():
    for array in (INK, INK.astype(np.uint16) * 257):
        assert decode(array).tolist() == [[[0] * 3, [127] * 3, [255] * 3]]
    assert np.array_equal(decode(np.dstack([BGR, GREY * 0])), BGR)
    assert np.array_equal(decode(OPAQUE, bits=12), BGR)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_else(options):
    whole = saved(Image.fromarray(np.tile(BGR, (2, 1, 1))), "JPEG", **options)
    for cut in (1, 2):
        assert np.array_equal(decode(whole[:-cut]), decode(whole))
    for end in range(whole.rindex(b"\xff\xda") + 14, len(whole) - 12):
        with pytest.raises(deploy.InputError, match="truncated"):
            decode(whole[:end])
