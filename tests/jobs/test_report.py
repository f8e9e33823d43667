"""The report in a real headless Chromium."""

import json
import shutil

import dirt
import pytest
from command_line import save

import warpvdb as wv
from warpvdb._jobs.report import write_report

MARKUP = "<img src=x onerror=\"document.title='run'\"><!--<script>@DATA@&amp;.obj"


@pytest.fixture
def page():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    flags = ["--disable-gpu", "--disable-quic", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert not errors


def column(page, name):
    return page.locator(f"td.{name}").all_text_contents()


def test_failures_first_pictures_sorting_and_names_as_text(page, tmp_path):
    source, target = tmp_path / "<b>in", tmp_path / "out"
    save(source / "a.ply", dirt.ball(level=3))
    save(source / "b.ply", dirt.ball(level=1))
    save(source / "x<" / f"script>{MARKUP}", dirt.box())
    (source / "z.stl").touch()
    wv.process_folder(source, target, resolution=16, workers=1)
    written = (target / "a.ply").stat().st_mtime_ns
    save(source / "b.ply", dirt.ball(level=1))
    run = wv.process_folder(source, target, resolution=16, workers=1, report=True)
    assert (run.done, run.skipped) == (1, 2) and (target / "a.ply").stat().st_mtime_ns == written

    page.goto(shutil.copy(run.report, tmp_path / "alone.html").as_uri())
    assert page.title() == "warpvdb remesh <b>in" and page.text_content("#summary") == "3 ok, 1 failed."
    assert column(page, "input") == ["z.stl", "a.ply", "b.ply", f"x</script>{MARKUP}"]
    assert "empty" in column(page, "details")[0]
    page.wait_for_function("[...document.images].filter(image => image.naturalWidth == 160).length == 6")
    assert page.locator("img").count() == 6
    page.click("th.size_in button")
    assert column(page, "size_in") == ["12", "80", "1,280", ""]
    page.click("th.size_in button")
    assert column(page, "size_in") == ["1,280", "80", "12", ""]
    page.fill("input", "B.PLY")
    assert column(page, "input") == ["b.ply"]


def test_doubtful_results_come_right_after_failures(page, tmp_path):
    lines = [
        {"input": "a.ply", "status": "ok", "warnings": []},
        {"input": "b.ply", "status": "ok", "warnings": ["Too thick."], "repairs": ["3 open edges"]},
        {"input": "c.ply", "status": "failed", "cause": "cut short"},
    ]
    (tmp_path / "manifest.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    write_report(tmp_path / "report.html", "three", {}, tmp_path / "manifest.jsonl", lambda _: tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    assert column(page, "status") == ["failed", "doubtful", "ok"]
    assert column(page, "details") == ["cut short", "Too thick.\n3 open edges", ""]
    assert page.text_content("#summary") == "1 ok, 1 doubtful, 1 failed."
    page.click("th.status button")
    assert column(page, "input") == ["a.ply", "b.ply", "c.ply"]


def test_a_long_report_has_pages_and_linked_pictures(page, tmp_path):
    lines = [{"input": f"{number:04}.ply", "status": "ok", "thumbnails": ["after"]} for number in range(1100)]
    (tmp_path / "manifest.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    wv.Mesh(*dirt.box()).preview(size=16).save(tmp_path / "a #1-after.jpg")
    write_report(tmp_path / "report.html", "long", {}, tmp_path / "manifest.jsonl", lambda _: tmp_path / "a #1")
    page.goto((tmp_path / "report.html").as_uri())
    for _ in range(5):
        page.click("#next")
    assert column(page, "input") == [line["input"] for line in lines[1000:]] and page.is_disabled("#next")
    page.wait_for_function("document.images[0].naturalWidth == 16 && document.images[0].src.startsWith('file:')")
