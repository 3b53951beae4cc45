"""Streams over TLS, from real servers."""

import shutil
import ssl
import subprocess
from contextlib import closing

import cv2
import numpy as np
import pytest

from deploy.errors import InputError
from deploy.media.sources import frames
from tests.media.cameras import HAS_RTSP_TOOLS, PASSWORD, HttpCamera, RtspCamera

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")

GREY = np.full((8, 8, 3), 128, np.uint8)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "camera.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=camera -keyout -"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    path.write_bytes(subprocess.check_output([*command.split(), *names], stderr=subprocess.PIPE))
    return path


@pytest.fixture(scope="module", params=["https", "rtsps"])
def camera(request, certificate):
    if request.param == "https":
        camera = HttpCamera(GREY, certificate)
    elif HAS_RTSP_TOOLS:
        camera = RtspCamera(GREY, certificate.parent, certificate)
    else:
        pytest.skip("needs ffmpeg and mediamtx on PATH")
    camera.start()
    yield camera
    camera.stop()


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, "")  # so that what the test sets is undone too
        monkeypatch.delenv(name)


@pytest.fixture
def trusted(certificate, monkeypatch):
    """As if it were in the system's own file."""
    paths = ssl.get_default_verify_paths()._replace(cafile=str(certificate))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)


def refusal(url):
    with pytest.raises(InputError) as caught:
        next(frames(url))
    assert PASSWORD not in str(caught.value)
    return str(caught.value)


def skip_unless_checked(url):
    if cv2.VideoCapture(url, cv2.CAP_FFMPEG).isOpened():
        pytest.skip("this OpenCV's FFmpeg checks no certificate")


def test_the_systems_authorities_are_trusted(camera, trusted):
    with closing(frames(camera.url)) as stream:
        assert next(stream).picture.shape == (480, 640, 3)


def test_a_wrong_login_is_not_blamed_on_the_certificate(camera, trusted):
    assert "address and the login" in refusal(camera.url.replace(PASSWORD, "wrong"))


def test_an_unknown_authority_is_named_and_the_remedy_works(camera, certificate, monkeypatch):
    skip_unless_checked(camera.url)
    assert "certificate is not trusted (self" in refusal(camera.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with closing(frames(camera.url)) as stream:
        assert next(stream).index == 0


def test_another_hosts_certificate_is_named(camera, trusted):
    skip_unless_checked(url := camera.url.replace("127.0.0.1", "localhost"))
    assert "certificate is not trusted (Hostname mismatch)" in refusal(url)


@pytest.mark.parametrize("camera", ["https"], indirect=True)
def test_a_snapshots_certificate_is_named(camera):
    assert "certificate is not trusted (self" in refusal(f"{camera.root}/a.jpg")
