"""`jvo predict` for pairs: a recording in, a trajectory and a report out."""

import itertools
from collections.abc import Collection, Iterator
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float

from jvo.errors import JvoError, UserError
from jvo.files import make_output_folder, write_atomically
from jvo.geometry.host import accumulate, make_pose, nearest_rotation
from jvo.recordings import Recording
from jvo.recordings.rendered.robot import ACTIONS
from jvo.report import page
from jvo.report.trajectories import trajectory_blocks
from jvo.tasks.pairs.config import PairsConfig
from jvo.tasks.pairs.data import make_example
from jvo.tasks.pairs.pair import OPTIONAL_INPUTS
from jvo.tasks.pairs.sources.recordings import fit_to_model, inputs_of, to_shot
from jvo.training.console import note
from jvo.training.predictor import Predictor
from jvo.training.task import Request
from jvo.trajectory import Trajectory, write_trajectory

_BATCH_SIZE = 8
_FILES = ("trajectory.txt", "report.html")


def predict_files(config: PairsConfig, predictor: Predictor, request: Request) -> list[Path]:
    if request.show or request.live:
        raise UserError("live input and --show are for sequence models. Give a pair model a recording.")
    inputs = predictor.model_state["inputs"]
    recordings = [_prepare(request.open_recording(path), config, inputs) for path in request.inputs]
    folders = request.folders()
    for folder in folders:
        make_output_folder(folder, _FILES)
    for recording, folder in zip(recordings, folders, strict=True):
        estimate = Trajectory(
            accumulate(np.stack(list(_motions(predictor, recording, inputs)))), recording.stamps
        )
        write_trajectory(folder / _FILES[0], estimate)
        source = page.paragraph(
            f"{recording.path}, by step {predictor.step} of the run {predictor.config.out}."
        )
        blocks = [source, *trajectory_blocks(estimate, recording.truth, "se3")]
        write_atomically(folder / _FILES[1], page.page("Predicted trajectory", blocks))
    return [folder / name for folder in folders for name in _FILES]


def _prepare(recording: Recording, config: PairsConfig, inputs: Collection[str]) -> Recording:
    if missing := [OPTIONAL_INPUTS[name] for name in inputs if name not in inputs_of(recording)]:
        raise UserError(
            f"{recording.path}: this run's model needs {' and '.join(missing)}. Add that, or retrain."
        )
    if len(recording) < 2:
        raise UserError(f"{recording.path}: has one frame, and a motion needs two. Give more frames.")
    for text in recording.notes:
        note(f"{recording.path}: {text}")
    return fit_to_model(recording, config, depth="depth" in inputs)


def _motions(
    predictor: Predictor, recording: Recording, inputs: Collection[str]
) -> Iterator[Float[np.ndarray, "4 4"]]:
    """The motion from each frame to the next. Only one batch of frames is held at a time."""
    if recording.actions is not None:
        inputs = {*inputs, "action"}  # Averaging asks for it even of a model that does not.
    actions = itertools.repeat(0) if recording.actions is None else recording.actions
    steps = zip(itertools.pairwise(map(to_shot, recording.frames())), actions, strict=False)
    examples = (
        make_example(shots, recording.camera, np.eye(ACTIONS)[a], False, inputs) for shots, a in steps
    )
    while group := list(itertools.islice(examples, _BATCH_SIZE)):
        padded = group + group[-1:] * (_BATCH_SIZE - len(group))  # One shape, so one compilation.
        outputs = predictor(jax.tree.map(lambda *rows: np.stack(rows), *padded))
        for T in outputs["T_source_target"][: len(group)].astype(np.float64):
            if not np.isfinite(T).all():
                raise JvoError(f"{recording.path}: the model gave a motion that is not finite.")
            yield make_pose(nearest_rotation(T[:3, :3]), T[:3, 3])  # Float32's rounding would add up.
