"""The report as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
import torch

from so_lyap import lie
from so_lyap.experiments.report import write_roa_report
from so_lyap.plots.loss import draw_loss
from so_lyap.plots.report import write_resnet_report
from so_lyap.runs.folder import RunFolder

MARKUP = "</title></script><script>document.title = 'ran'</script><img src=x> & é {{ 1 }}"
RESULT = {"level": 0.8, "coverage": 0.625, "volume_fraction": 0.05, "true_fraction": 0.08}
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
POINT = {"rx": 0.2, "rz": -0.3, "wy": 0.25, "x4": 5.5}
# Plays a reader: waits for the drawing, moves the sliders, changes an axis, and resets.
READER = """<script>
(async () => {
  const seen = [];
  const look = async () => {
    do await new Promise((resume) => setTimeout(resume, 20));
    while (document.querySelector("canvas").dataset.state !== "done");
    const verdicts = [...document.querySelectorAll("#verdicts li")].map((li) => li.textContent);
    const pixels = document.querySelector("canvas").getContext("2d").getImageData(0, 0, 1120, 1000);
    const colours = new Uint32Array(pixels.data.buffer);
    seen.push({ verdicts, outline: colours.filter((colour) => colour === 0xff0b38d5).length });
  };
  const set = (selector, value) => {
    document.querySelector(selector).value = value;
    document.querySelector(selector).dispatchEvent(new Event("input", { bubbles: true }));
  };
  await look();
  for (const [name, value] of Object.entries(POINT)) set(`[type=range][name=${name}]`, value);
  await look();
  set("[type=number][name=ry]", 2.5);
  set("#up", 6);
  await look();
  document.querySelector("[type=reset]").click();
  await look();
  const widths = [...document.images].map((image) => image.naturalWidth);
  const page = { seen, widths, title: document.title, text: document.body.innerText };
  document.body.textContent = JSON.stringify(page);
})();
</script>""".replace("POINT", json.dumps(POINT))


@pytest.fixture
def folder(tmp_path):
    run = RunFolder.create(tmp_path / "run", {"kind": "roa", "versions": {"torch": "9.9"}}, {})
    draw_loss({"step": [0, 1], "loss": [2, 1]}, run.path / "loss.png")
    return run


def browse(page, folder):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("needs Chromium")
    (folder / "alone.html").write_text(page, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *OFFLINE]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={folder / 'profile'}", "--virtual-time-budget=60000", "--dump-dom"]
    command = [browser, *flags, (folder / "alone.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180).stdout
    return json.loads(html.unescape(re.search(r"<body>(\{.*\})</body>", dom, re.DOTALL)[1]))


def test_the_report_works_alone_in_a_browser(vehicle, folder, tmp_path):
    region = replace(vehicle, system=replace(vehicle.system, name=MARKUP))
    baseline = replace(vehicle, level=0.1), RESULT | {"level": 0.1, "coverage": 0.071}
    write_roa_report(folder, region, RESULT, command=MARKUP, config=MARKUP, baseline=baseline)
    page = (folder.path / "report.html").read_text(encoding="utf-8")
    assert not re.search(r'(src|href)="(?!data:)|https?://', page)
    shown = browse(page + READER, tmp_path)

    assert shown["title"] == f"Region of attraction of {MARKUP}"
    assert shown["text"].count(MARKUP) == 2
    for part in (
        "Tested.",
        "Proved.",
        "62.5%",
        "7.1%",
        "x4 from 4 to 7",
        "constraint",
        "torch 9.9",
    ):
        assert part in shown["text"]
    assert len(shown["widths"]) == 1 and shown["widths"][0] > 500

    start, moved, far, reset = shown["seen"]
    assert [line.split(" (")[0] for line in start["verdicts"]] == [
        f"{name}: inside" for name in ("tested", "proved", "quadratic")
    ]
    R = vehicle.system.target_R @ lie.exp(torch.tensor([0.2, 0, -0.3]).double())
    V = vehicle.value(R, torch.tensor([0, 0.25, 0, 5.5])).item()
    assert 0.2 < V < 0.8
    assert moved["verdicts"][0] == f"tested: inside (V = {V:.4g}, level 0.8)"
    assert moved["verdicts"][1].startswith("proved: outside (")
    assert "outside the limits" in far["verdicts"][0]
    assert start["outline"] > moved["outline"] > far["outline"] == 0
    assert reset == start


def test_an_empty_region_claims_nothing(pendulum, folder):
    result = RESULT | {"level": 0, "coverage": 0, "why_empty": "training diverged"}
    write_roa_report(folder, replace(pendulum, level=0), result, command="", config="")
    page = (folder.path / "report.html").read_text(encoding="utf-8")
    assert "The region is empty: training diverged." in page
    assert "Tested." not in page and "Proved." not in page


def test_a_resnet_report_has_its_figures_and_escapes_text(folder):
    result = {"parameters": 80, "test_loss": 6e-7, "manifold_error": 0.0, MARKUP: {"loss": 0.45}}
    write_resnet_report(folder, result, command=MARKUP, config=MARKUP)
    page = (folder.path / "report.html").read_text(encoding="utf-8")
    assert "6e-07" in page and "0.45" in page and page.count("data:image/png") == 1
    assert "<script" not in page and html.unescape(page).count(MARKUP) == 3
