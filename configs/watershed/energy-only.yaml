# The variant of 2019 for objects of one class, such as cells: markers cover the objects, and a box is the
# extent of a region. It takes any layout:
#   jvo --config configs/watershed/energy-only.yaml task.root=DATA/cells
base: deepscores-2019.yaml
task:
  root: data/cells
  view: {scales: [1], top_left: 0, mirror: 0.5, upside_down: 0.5}
  assigns:
    energy: {marker: null, share: 1.1, balance: fg_bg_balanced}
    classes: null
    boxes: null
train.phases: [{steps: 100000, terms: {energy: 1}}]
