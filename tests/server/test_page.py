import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from datetime import datetime

import numpy as np
import pytest

import deploy
from deploy.media.pictures.decoding import decode, save
from deploy.site.config import read_site
from tests.media.cameras import HttpCamera, free_port
from tests.server.serving import DEPLOY, serving
from tests.site.shop import GATE, RED, Hook, clip, passing, picture
from tests.text import paddleocr, pages
from tests.tiny_models import colour_segmenter, flat

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

MARKUP = "<img src=x onerror=alert(1)>猫"
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


@contextmanager
def opened(browser, **screen):
    page, errors = browser.new_page(**screen), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


@pytest.fixture
def page(browser):
    with opened(browser) as page:
        yield page


@pytest.fixture
def phone(browser):
    with opened(browser, **PHONE) as page:
        yield page


def log_in(page, token):
    page.fill("#token", token)
    page.click("#login button")


@pytest.fixture
def model_with_markup(demo_folder, demo_onnx, tmp_path):
    labels = tmp_path / "labels.txt"
    count = len(deploy.load(demo_onnx, tune=False).labels)
    labels.write_text("\n".join(f"{MARKUP}{number}" for number in range(count)), encoding="utf-8")
    return deploy.export(demo_folder, tmp_path / "model.onnx", labels=labels)


def test_text_that_was_read_is_listed(page, tmp_path):
    detector, recogniser = (
        deploy.export(paddleocr.weights("v4", x), tmp_path / f"{x}.onnx") for x in ("det", "rec")
    )
    save(tmp_path / "a.png", (label := pages.parcel_label()).pixels)
    with serving(detector, "--then", recogniser) as (_, url):
        page.goto(url)
        page.set_input_files("#file", tmp_path / "a.png")
        for text in label.text:
            expect(page.locator("#picture table")).to_contain_text(text)


def test_a_visit(page, model_with_markup, scene):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    camera = HttpCamera(decode(scene))
    camera.start()
    options = ["--no-tune", "--token", "süß猫", "--source", camera.url]
    with serving(model_with_markup, *options) as (_, url):
        page.goto(url)
        log_in(page, "wrong")
        expect(page.locator("#refusal")).to_have_text("That is not the token.")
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
        expect(page.locator("#announcer")).to_contain_text("camera lost")
        assert page.locator("body > :not(dialog) img").count() == 2
        page.reload()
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


def test_on_a_phone(phone, demo_onnx, scene):
    (camera := HttpCamera(decode(scene))).start()
    port, title = ["--port", free_port(), "--no-tune"], phone.locator("#live h2")
    with serving(demo_onnx, *port, "--token", "a", "--source", camera.url) as (_, url):
        phone.goto(url)
        log_in(phone, "wrong")
        expect(phone.get_by_text("That is not the token.")).to_be_in_viewport(ratio=1)
        log_in(phone, "a")
        expect(title).to_contain_text(": live")
        expect(phone.locator("#live td").first).to_be_visible()
        hidden = "x => x.scrollHeight - x.clientHeight"
        assert not phone.locator("#live table").evaluate(hidden)

        phone.route("**/live?*", lambda route: route.fulfill(status=503, json={"error": "full"}))
        expect(title).to_contain_text(": delayed")
        expect(phone.locator("#live figcaption")).to_have_text(re.compile(r"Not live.* s old"))
        phone.unroute("**/live?*")
        expect(title).to_contain_text(": live")
        expect(phone.locator("#live figcaption")).to_be_hidden()

        phone.set_input_files("#file", scene)
        expect(photo := phone.locator("#picture img")).to_be_in_viewport(ratio=0.99)
        for control in phone.locator("input:visible, button:visible, a").all():
            assert control.bounding_box()["height"] >= 44
        held = []
        phone.route("**/predict?*", lambda route: held.append(route), times=1)
        gap = "x => x.getBoundingClientRect().top - controls.getBoundingClientRect().top"
        before = photo.evaluate(gap)
        phone.fill("#threshold", "0.4")
        expect(phone.locator("#busy")).to_be_in_viewport(ratio=1)
        assert photo.evaluate(gap) == pytest.approx(before, abs=0.1)
        held[0].continue_()
        expect(phone.locator("#busy")).to_be_hidden()
    expect(phone.locator("#notice")).to_be_in_viewport(ratio=1)
    expect(title).to_contain_text("no answer from the server")
    camera.stop()

    results = phone.locator("#picture td")
    [kept, *others] = {text.split(":")[0] for text in results.all_text_contents()}
    with serving(demo_onnx, *port, "--classes", kept):
        expect(results.filter(has_text=others[0])).to_have_count(0)
        expect(results.first).to_contain_text(kept)


@pytest.fixture(scope="module")
def trial(blocks_onnx, tmp_path_factory):
    """A site whose recording has ended. A camera that is away keeps it running."""
    folder, hook = tmp_path_factory.mktemp("trial"), Hook(400)
    door = {
        "source": str(clip(folder / "door.avi", passing())),
        "size": [360, 640],
        "lines": {MARKUP: [[200, 0], [200, 360]]},
    }
    site = {
        "model": str(blocks_onnx),
        "cameras": {"door": door, "yard": {"source": HttpCamera(None).url, "lines": {"a": GATE}}},
        "snapshots": {"folder": "snapshots"},
        "webhook": {"url": hook.url},
    }
    (path := folder / "site.yml").write_text(json.dumps(site))
    with serving(path, "--token", "a", command="run", stdout=subprocess.DEVNULL) as (_, url):
        yield url, folder
    hook.close()


def visit(page, url):
    page.goto(url)
    log_in(page, "a")
    expect(page.locator("#live h2").first).to_have_text("door: the video has ended")


def test_a_sites_day(page, trial):
    url, folder = trial
    visit(page, url)
    expect(page.locator(".counts").first).to_have_text(f"{MARKUP}: 2 left, 1 right")
    expect(page.locator(".since").first).to_contain_text(f"Counted since {datetime.now().year}")
    door, yard = (page.locator(".chart", has_text=name) for name in ("door:", "yard:"))
    expect(door.locator(".key > span")).to_have_text(["2 left", "1 right"])
    expect(yard.locator(".gap").last).to_have_attribute("aria-label", re.compile("not watched"))
    expect(yard.locator(".watched")).to_have_count(0)
    expect(page.locator("#events li", has_text=f"crossed {MARKUP}")).to_have_count(3)
    expect(page.locator("#receivers")).to_contain_text(re.compile(r"[1-9]\d* refused"))
    page.locator("#events button").first.click()
    expect(page.locator("#snapshot img")).to_have_js_property("naturalWidth", 320)

    name, token = next(folder.rglob("*.jpg")).name, {"Authorization": "Bearer a"}
    for path in ("site", "site/still", f"site/snapshots/{name}"):
        assert [page.request.get(f"{url}/{path}", headers=x).status for x in ({}, token)] == [
            401,
            200,
        ]
    assert page.request.get(f"{url}/site/snapshots/..%2Fsite.yml", headers=token).status == 404
    places = page.request.get(f"{url}/model", headers=token).json()["cameras"][0]["places"]
    assert places == [{"name": MARKUP, "left": 2, "right": 1}]
    metrics = page.request.get(f"{url}/metrics", headers=token).text()
    assert re.search(r'deploy_output_refused{output="webhook"} [1-9]', metrics)


def test_a_sites_troubles_are_shown(page, trial):
    def changed(route):
        answer = route.fetch().json()
        if "cameras" in answer:
            answer["cameras"][0] |= {"state": "live", "is_frozen": True, "has_other_shape": True}
        route.fulfill(json=answer | {"record_problem": MARKUP})

    visit(page, trial[0])
    page.route(re.compile(r"/(model|site)\??$"), changed)
    expect(page.locator("#live h2").first).to_have_text("door: the camera's picture is frozen")
    expect(page.locator(".warning").first).to_contain_text("another aspect ratio")
    expect(page.locator("#unrecorded")).to_have_text(f"No record is being kept: {MARKUP}")
    page.unroute_all(behavior="ignoreErrors")


def drag(page, start, end, is_touch):
    if not is_touch:
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=3)
        return page.mouse.up()
    screen = page.context.new_cdp_session(page)
    for kind, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
        touches = [{"x": x, "y": y} for x, y in points]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_what_is_drawn_and_pasted_counts_a_recording(screen, browser, trial, blocks_onnx, tmp_path):
    name, is_touch = 'no: "${HOME}" #猫\\', screen is PHONE
    with opened(browser, **screen) as page:
        visit(page, trial[0])
        expect(draw := page.locator(".draw").first).to_be_visible()
        page.context.set_offline(True)  # as when a site of recordings has exited
        expect(page.locator("#notice")).to_be_visible()
        draw.click()

        def at(x, y):
            box = page.locator("#board").bounding_box()
            return box["x"] + x * box["width"] / 320, box["y"] + y * box["height"] / 180

        page.click("#add-line")
        drag(page, at(180, 2), at(180, 145), is_touch)  # the cart passes below its end
        drag(page, at(180, 145), at(200, 145), is_touch)
        page.click("#add-zone")
        for corner in ((230, 100), (300, 100), (300, 145), (230, 145), (230, 100)):
            (page.touchscreen.tap if is_touch else page.mouse.click)(*at(*corner))
        line = page.locator("fieldset").nth(1)
        line.locator("[name=name]").fill(MARKUP)
        expect(page.locator("#flaw")).to_contain_text("Two lines are called")
        line.locator("[name=name]").fill(name)
        line.locator("[name=right]").fill("no")
        sides = [page.locator("#board text", has_text=re.compile(f"^{x}$")) for x in ("no", "in")]
        assert sides[0].bounding_box()["x"] < at(190, 0)[0] < sides[1].bounding_box()["x"]
        assert page.locator("#editor").evaluate("x => x.scrollWidth <= x.clientWidth")
        pasted = page.input_value("#yaml")

    head = f"model: {blocks_onnx}\ncameras:\n  door:\n    source: {trial[1] / 'door.avi'}\n"
    (path := tmp_path / "site.yml").write_text(head + pasted, encoding="utf-8")
    door = read_site(path).cameras["door"]
    assert (door.size, door.lines[MARKUP].points) == ((180, 320), [[100, 0], [100, 180]])
    np.testing.assert_allclose(door.lines[name].points, [[180, 0], [200, 145]], atol=1)
    printed = subprocess.run([*DEPLOY, "run", path], capture_output=True, check=True).stdout
    events = list(map(json.loads, printed.splitlines()))
    crossings = [(x["label"], x["direction"]) for x in events if x.get("line") == name]
    # The one who starts on the right reaches the line first, and walks to the side marked "no".
    assert crossings == [("person", "no"), ("person", "in")]
    assert [x["zone"] for x in events if x["event"] == "entered"] == ["zone 1"] * 2


def test_a_line_can_be_drawn_with_keys(page, trial):
    visit(page, trial[0])
    page.locator(".draw").first.press("Enter")
    page.wait_for_selector("#editor[open]")  # unlike a click, a key waits for nothing
    page.press("#add-line", "Enter")
    for key in ("Enter", *["Shift+ArrowDown"] * 20, "Enter"):
        page.keyboard.press(key)
    line = '"line 1": {points: [[160, 90], [160, 110]], left: "in", right: "out"}'
    assert line in page.input_value("#yaml")
