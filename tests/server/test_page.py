import json
import re
import shutil

import numpy as np
import pytest

import deploy
from deploy.media.pictures import decode, save
from tests.media.cameras import HttpCamera, free_port
from tests.server.serving import serving
from tests.site.shop import GATE, RED, picture
from tests.tiny_models import colour_segmenter, flat

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

MARKUP = "<img src=x onerror=alert(1)>猫"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


def log_in(page, token):
    page.fill("#token", token)
    page.click("#login button")


@pytest.fixture
def model_with_markup(demo_folder, demo_onnx, tmp_path):
    labels = tmp_path / "labels.txt"
    count = len(deploy.load(demo_onnx, tune=False).labels)
    labels.write_text("\n".join(f"{MARKUP}{number}" for number in range(count)), encoding="utf-8")
    return deploy.export(demo_folder, tmp_path / "model.onnx", labels=labels)


def test_a_visit(page, model_with_markup, scene):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    camera = HttpCamera(decode(scene))
    camera.start()
    options = ["--no-tune", "--token", "süß猫", "--source", camera.url]
    with serving(model_with_markup, *options) as (_, url):
        page.goto(url)
        log_in(page, "wrong")
        expect(page.locator("#problem")).to_have_text("That is not the token.")
        log_in(page, "süß猫")
        expect(page.locator("#about")).to_contain_text("detection on")

        upload = {"name": f"{MARKUP}.jpg", "mimeType": "image/jpeg", "buffer": scene.read_bytes()}
        page.set_input_files("#file", upload)
        expect(page.locator("#picture h2")).to_have_text(f"{MARKUP}.jpg")
        expect(page.locator("#picture td").first).to_contain_text(MARKUP)
        expect(page.locator("#picture img")).to_have_js_property(
            "naturalWidth", len(decode(scene)[0])
        )
        expect(page.locator("#live td").first).to_contain_text(MARKUP)
        page.fill("#threshold", "1")
        expect(page.locator("caption")).to_have_text(["0 results"] * 2)

        page.evaluate(
            """() => {
                const dataTransfer = new DataTransfer();
                dataTransfer.items.add(new File(["text"], "notes.txt"));
                document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
            }"""
        )
        expect(page.locator("#problem")).to_contain_text("notes.txt: the picture is damaged")

        camera.stop()
        expect(page.locator("#live h2")).to_contain_text("camera lost, reconnecting")
        assert page.locator("img").count() == 2
        page.reload()
        log_in(page, "süß猫")
        expect(page.locator("#live h2")).to_contain_text("camera lost, reconnecting")
        expect(page.locator("#live img")).to_be_hidden()
    assert all(address.startswith((url, "data:")) for address in requested)


def test_restarts_with_another_token_and_another_model(page, demo_onnx, scene, tmp_path):
    port, notice = ["--port", free_port(), "--no-tune"], page.locator("#notice")
    with serving(demo_onnx, *port) as (_, url):
        page.goto(url)
        page.fill("#threshold", "0.23")
        page.set_input_files("#file", scene)
        expect(page.locator("#picture td").first).to_be_visible()
    expect(notice).to_contain_text("The server does not answer")
    page.fill("#threshold", "1")
    with serving(demo_onnx, *port, "--token", "new"):
        log_in(page, "new")
        expect(page.locator("#picture caption")).to_have_text("0 results")
        expect(page.locator("#threshold")).to_have_value("1")
        expect(page.locator("#notice:visible, #problem:visible")).to_have_count(0)
    with serving(colour_segmenter(tmp_path, labels=[]), *port):
        expect(page.locator("#about")).to_contain_text("segmentation on")
        save(path := tmp_path / "a.png", np.hstack([flat(9, 0, 0, (8, 6)), flat(0, 9, 0, (8, 2))]))
        page.set_input_files("#file", path)
        expect(page.locator("#picture td")).to_contain_text(["class 0: 75.0%", "class 1: 25.0%"])
        expect(page.locator(".swatch").last).to_have_css("background-color", "rgb(173, 204, 41)")
        expect(page.locator("#hint")).to_be_visible()


def contrast(page, selector):
    """Against the browser's own background."""
    colour = page.locator(selector).evaluate("element => getComputedStyle(element).color")
    is_dark = page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches")
    levels = np.array([re.findall(r"\d+", colour), [18 if is_dark else 255] * 3], float) / 255
    light = ((levels + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05
    return light.max() / light.min()


def test_picking_files(page, blocks_onnx, tmp_path):
    path, caption = tmp_path / f"{'long' * 40}.png", page.locator("#picture caption")
    page.set_viewport_size({"width": 360, "height": 700})
    with serving(blocks_onnx) as (_, url):
        page.goto(url)
        expect(page.locator("#controls")).to_be_visible()
        for feet, words in (({}, "0 results"), ({RED: (50, 100)}, "1 result")):
            save(path, picture(feet))
            page.set_input_files("#file", path)
            expect(caption).to_have_text(words)
            expect(page.locator("#file")).to_have_value("")  # or a browser would report no change
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        with (huge := tmp_path / "huge.jpg").open("wb") as file:
            file.truncate(300_000_000)
        held = []
        page.route("**/predict?*", lambda route: held.append(route))
        page.set_input_files("#file", huge)
        expect(page.locator("#problem")).to_contain_text(
            "300 MB, and this server takes up to 32 MB"
        )
        expect(caption).to_be_hidden()
        assert not held
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert contrast(page, "#problem") > 6

        page.set_input_files("#file", path)
        expect(page.locator("#busy")).to_contain_text("Working on")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.click("#cancel")
        expect(page.locator("#busy:visible, #problem:visible")).to_have_count(0)

        page.evaluate(
            """() => {
                const real = AbortSignal.timeout;
                AbortSignal.timeout = (ms) => real.call(AbortSignal, ms / 30);
            }"""
        )
        page.set_input_files("#file", path)
        expect(page.locator("#problem")).to_contain_text("no answer in 60 s")


def test_every_camera_is_shown(page, blocks_onnx, tmp_path):
    (camera := HttpCamera(picture({RED: (50, 100)}))).start()
    site = {MARKUP: {"source": camera.url, "lines": {MARKUP: GATE}}, "yard": HttpCamera(None).url}
    (path := tmp_path / "site.yml").write_text(
        json.dumps({"model": str(blocks_onnx), "cameras": site})
    )
    with serving(path, "--token", "a", command="run") as (_, url):
        page.goto(url)
        log_in(page, "a")
        titles = [f"{MARKUP}: live", "yard: camera lost, reconnecting"]
        expect(page.locator("#live h2")).to_have_text(titles)
        expect(page.locator(".counts").first).to_have_text(f"{MARKUP}: 0 left, 0 right")
        expect(page.locator("#live td").first).to_contain_text("#1 person")
    with serving(blocks_onnx, "--source", camera.url, "--source", camera.url) as (_, url):
        page.goto(url)
        expect(page.locator("#live img:visible")).to_have_count(2)
    camera.stop()
