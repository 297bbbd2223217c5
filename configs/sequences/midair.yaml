# The same recipe on Mid-Air or, as in the paper, on both data sets:
#   jvo --config configs/sequences/midair.yaml task.root=MIDAIR
#   jvo --config configs/sequences/midair.yaml "task.root=[KITTI, MIDAIR]"
base: kitti.yaml
out: runs/midair
