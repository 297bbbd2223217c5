"""An IMU's samples as a text table."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from jvo.errors import UserError
from jvo.recordings.imu.samples import Imu
from jvo.trajectory.files.table import read_table
from jvo.trajectory.times import PER_SECOND, detect_time_unit


def read_imu_table(path: Path, frame_stamps: Float[np.ndarray, " frames"]) -> Imu:
    values = read_table(path).numbers()
    if values.shape[1] != 7:
        raise UserError(f"{path}: has {values.shape[1]} columns. Give 'time wx wy wz ax ay az'.")
    stamps = values[:, 0] / PER_SECOND[detect_time_unit(values[:, 0])]
    return Imu(
        origin=str(path), stamps=stamps, angular_velocities=values[:, 1:4], accelerations=values[:, 4:]
    )
