# Aerial images. Energy follows each rotated outline, and upright boxes come out.
base: deepscores-2019.yaml
task:
  root: data/dota
  colour: true
  view: {top_left: 0, mirror: 0.5, upside_down: 0.5}
  assigns:
    energy: {marker: null, shape: hull_oval, balance: fg_bg_balanced}
    classes: {marker: null, shape: hull, overlap: nearest}
    boxes: {marker: null, shape: hull}
  predict: {cutoff: 7, box_size: median}
