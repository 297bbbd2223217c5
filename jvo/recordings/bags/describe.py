"""What `jvo info` says of a bag that is not one recording or one trajectory."""

from pathlib import Path

from jvo.recordings.bags.bag import Bag
from jvo.recordings.bags.sensors import Sensors


def describe_topics(path: Path) -> list[tuple[str, str]]:
    sensors = Sensors(bag := Bag(path))
    rows = [("layout", f"ROS {bag.version} bag")]
    for topic, kind in sorted(bag.kinds.items()):
        facts = [f"{bag.counts[topic]} {kind}"]
        if topic in sensors.firsts:
            facts += [sensors.role(topic), sensors.encoding(topic).strip()]
            if sensors.role(topic) != "other":
                calibration = " or ".join(sensors.info_topics(topic)) or "no camera_info"
                facts += ["{}x{}".format(*sensors.size(topic)), calibration]
        rows.append(("topic", f"{topic}: {', '.join(facts)}"))
    return rows
