# Small garments on a larger canvas. Half of the examples are crops, so the network can follow a detector:
#   jvo --config configs/keypoints/scenes.yaml
#   jvo test runs/scenes task.predict.detector=runs/scenes-detector
base: garments.yaml
task:
  garments: {canvas: 128, scale: [0.25, 0.5]}
  augment: {box_crops: 0.5}
