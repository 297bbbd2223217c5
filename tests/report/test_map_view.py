"""The report's 3D view, in a real browser if there is one."""

import base64
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from jvo.geometry.host import make_pose, matrix_from_quaternion
from jvo.report import page
from jvo.report.map_view import Overview, map_view

R_WORLD_LEVEL = matrix_from_quaternion(np.array([0, 0, 0.6, 0.8]))
# A red point stands above a green one, and a blue one to their right.
POINTS = np.array([[0, -1, 0], [0, 1, 0], [1, 0, 0.0]]) @ R_WORLD_LEVEL.T
POSES = make_pose(R_WORLD_LEVEL, np.array([[0, 0, -1], [0, 0, 1.0]]) @ R_WORLD_LEVEL.T)
OVERVIEW = Overview(POINTS, 255 * np.eye(3, dtype=np.uint8), POSES[:, :3, 3], np.zeros((0, 2), int))

# It notes where the three colours are, before and after a drag through half a turn.
DRIVER = """<script>
const view = document.querySelector("canvas"), seen = [];
function look() {
  const picture = view.getContext("2d").getImageData(0, 0, view.width, view.height);
  const pixels = new Uint32Array(picture.data.buffer);
  const places = [0xff0000ff, 0xff00ff00, 0xffff0000].map((colour) => pixels.indexOf(colour));
  seen.push(places.map((at) => [at % view.width, Math.floor(at / view.width)]));
}
look();
window.requestAnimationFrame = (draw) => queueMicrotask(draw);
view.dispatchEvent(new PointerEvent("pointermove", { buttons: 1, movementX: 520 }));
queueMicrotask(() => { look(); document.title = JSON.stringify(seen); });
</script>"""


@pytest.mark.parametrize("has_gravity", [True, False])
def test_the_map_stands_upright_by_gravity_or_else_by_its_cameras(has_gravity):
    poses = make_pose(np.eye(3), OVERVIEW.positions) if has_gravity else POSES
    block = map_view(OVERVIEW, poses, 9.8 * R_WORLD_LEVEL[:, 1] if has_gravity else None)
    red, green, _ = np.frombuffer(
        base64.b64decode(re.search('data-points="(.*?)"', block)[1]), "<f4"
    ).reshape(3, 3)
    np.testing.assert_allclose((red - green) / np.linalg.norm(red - green), [0, 0, 1], atol=1e-5)
    assert not re.search("https?:|src=", block.split("</canvas>")[1])


def test_one_frame_and_no_points_give_finite_numbers():
    empty = Overview(np.zeros((0, 3)), np.zeros((0, 3), np.uint8), np.zeros((1, 3)), np.zeros((0, 2), int))
    cameras = re.search('data-cameras="(.*?)"', map_view(empty, np.eye(4)[None], None))[1]
    ends = np.frombuffer(base64.b64decode(cameras), "<f4")
    assert ends.size == 8 * 2 * 3 and np.isfinite(ends).all()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_draws_it_and_a_drag_turns_it(tmp_path):
    (file := tmp_path / "view.html").write_text(page.page("", [map_view(OVERVIEW, POSES, None), DRIVER]))
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += [f"--user-data-dir={tmp_path}/profile", *["--no-sandbox"] * (os.geteuid() == 0)]
    done = subprocess.run(
        ["chromium", *flags, "--dump-dom", file.as_uri()], capture_output=True, text=True, check=True
    )
    before, after = np.array(json.loads(re.search("<title>(.*)</title>", done.stdout)[1]))
    assert before.min() > 0 and after.min() > 0
    assert before[0, 1] < before[1, 1] - 300 and after[0, 1] < after[1, 1] - 300
    assert (before[2, 0] - before[0, 0]) * (after[2, 0] - after[0, 0]) < -(100**2)
