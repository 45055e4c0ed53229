"""The report in headless Chromium: it fits a phone, shows its plots, fetches nothing and prints."""

import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import bayesshift as bs

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")

# Chromium has no window as narrow as a phone, so the report is measured in frames.
FRAMES = """<!doctype html><link rel="icon" href="data:,">
<iframe src="report.html" width="375" height="700"></iframe>
<iframe src="report.html" width="1280" height="720"></iframe>
<script>
const views = [...document.querySelectorAll("iframe")];
onload = () => document.body.textContent = JSON.stringify(views.map(frame => {
  const page = frame.contentDocument;
  const all = selector => [...page.querySelectorAll(selector)];
  return {
    overflow: Math.max(...all("html, .scroll").map(box => box.scrollWidth - box.clientWidth)),
    plots: all("img").map(image => image.naturalWidth && image.width / image.naturalWidth),
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    cards: page.querySelector(".cards").getBoundingClientRect().bottom,
  };
}));
</script>"""


def chromium(folder, *arguments):
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--hide-scrollbars", *quiet]
    flags += [f"--user-data-dir={folder / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    done = subprocess.run(
        [CHROMIUM, *flags, *arguments], capture_output=True, text=True, timeout=180, check=True
    )
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("browser"), np.random.default_rng(0)
    names = np.array(["<script>document.write(1)</script>", "unbroken" * 12])
    y, hidden = rng.integers(2, size=600), rng.random(1_200) < 0.1
    model = bs.ScoreModel().fit(rng.normal(2 * y), names[y], positive=names[1])
    by = np.array(["north", "W" * 200, "東京"])[np.arange(1_200) % 3]
    post = model.adapt(rng.normal(2 * hidden), by=by, draws=200)
    post.report(
        folder / "report.html", costs=bs.Costs.binary(false_positive=100, false_negative=400), threshold=1
    )
    (folder / "frames.html").write_text(FRAMES)
    return folder


def test_it_fits_and_fetches_nothing(folder):
    asked = set()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.add(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page = chromium(folder, "--dump-dom", f"http://127.0.0.1:{server.server_port}/frames.html")
        finally:
            server.shutdown()
    phone, desktop = json.loads(re.search("<body>(.*)</body>", page, re.S)[1])
    assert asked == {"/frames.html", "/report.html"}
    for screen in (phone, desktop):
        assert screen["overflow"] == screen["fetched"] == 0
        assert len(screen["plots"]) == 9 and min(screen["plots"]) > 0.75  # 9-point text stays above 9 pixels
    assert desktop["cards"] < 720


def test_it_prints_on_a_few_pages(folder):
    chromium(folder, f"--print-to-pdf={folder / 'report.pdf'}", (folder / "report.html").as_uri())
    assert 2 <= len(re.findall(rb"/Type /Page\b", (folder / "report.pdf").read_bytes())) <= 7
