import shutil

import pytest

import deploy
from deploy.media.pictures import decode
from tests.media.cameras import HttpCamera
from tests.server.serving import serving

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

MARKUP = "<img src=x onerror=alert(1)>猫"


@pytest.fixture
def page():
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        yield browser.new_page()
        browser.close()


@pytest.fixture
def model_with_markup(demo_folder, demo_onnx, tmp_path):
    labels = tmp_path / "labels.txt"
    count = len(deploy.load(demo_onnx, tune=False).labels)
    labels.write_text("\n".join(f"{MARKUP}{number}" for number in range(count)), encoding="utf-8")
    return deploy.export(demo_folder, tmp_path / "model.onnx", labels=labels)


def test_a_visit(page, model_with_markup, scene):
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    camera = HttpCamera(decode(scene))
    camera.start()
    options = ["--no-tune", "--token", "secret", "--source", camera.url]
    with serving(model_with_markup, *options) as (_, url):
        page.goto(url)
        page.fill("#token", "wrong")
        page.click("button")
        expect(page.locator("#problem")).to_have_text("That is not the token.")
        page.fill("#token", "secret")
        page.click("button")
        expect(page.locator("#about")).to_contain_text("detection on")

        upload = {"name": f"{MARKUP}.jpg", "mimeType": "image/jpeg", "buffer": scene.read_bytes()}
        page.set_input_files("#file", upload)
        expect(page.locator("#picture h2")).to_have_text(f"{MARKUP}.jpg")
        expect(page.locator("#picture td").first).to_contain_text(MARKUP)
        expect(page.locator("#picture img")).to_have_js_property(
            "naturalWidth", len(decode(scene)[0])
        )
        page.fill("#threshold", "1")
        expect(page.locator("#picture caption")).to_have_text("0 results")

        page.evaluate(
            """() => {
                const dataTransfer = new DataTransfer();
                dataTransfer.items.add(new File(["text"], "notes.txt"));
                document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
            }"""
        )
        expect(page.locator("#problem")).to_contain_text("notes.txt: the picture is damaged")

        expect(page.locator("#live td").first).to_contain_text(MARKUP)
        camera.stop()
        expect(page.locator("#live h2")).to_contain_text("waiting for a frame")
    assert page.locator("img").count() == 2
    assert not errors
    assert all(address.startswith((url, "data:")) for address in requested)
