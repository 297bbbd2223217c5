"""ROS 1 and ROS 2 bags and MCAP files, through the `rosbags` extra."""

from jvo.recordings.bags.poses import read_bag_trajectory
from jvo.recordings.kinds import is_bag

__all__ = ["is_bag", "read_bag_trajectory"]
