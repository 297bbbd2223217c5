#!/usr/bin/env bash
# Installs jvo as a stranger would, into clean environments outside the checkout, and tries it there.
#
#   experiments/installation.sh PYTHON wheel|git [key=value ...]
#
# It installs the last commit. The keys go to the quick start, as in train.steps=20.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd) python=$1 source=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$python" -m venv environment
source environment/bin/activate
if [ "$source" = wheel ]; then
    pip wheel --quiet --no-deps --wheel-dir wheels "git+file://$checkout"
    named="jvo[%s] @ file://$(echo "$work"/wheels/*.whl)"
else
    named="jvo[%s] @ git+file://localhost$checkout"  # Older pips want a host here.
fi
pip install --quiet "${named/\[%s\]/}"
pip check
for extra in cuda tpu; do
    "$checkout/.venv/bin/uv" pip install --quiet --dry-run --python environment "${named/\%s/$extra}"
    echo "The $extra extra resolves."
done
python -c 'import importlib.resources as r, jax; assert (r.files("jvo") / "py.typed").is_file(); print("JAX", jax.__version__)'

jvo --config configs/pairs/rooms.yaml "$@"
jvo export runs/rooms --out exported
python - <<'PYTHON'
import numpy as np
from jvo.geometry.camera import Camera
from jvo.recordings.rendered import make_room, write_recording

poses = np.tile(np.eye(4), (20, 1, 1))
poses[:, 0, 3] = 0.02 * np.arange(20)
write_recording("walk", make_room(seed=7), poses, Camera.from_fov(70, width=320, height=240), mode="rgbd")
PYTHON
JVO_CACHE=cache jvo track walk --out result
jvo eval walk result/trajectory.txt
echo "A missing extra says:"
! jvo prepare --config configs/pairs/rooms.yaml --name rooms --data-dir data
