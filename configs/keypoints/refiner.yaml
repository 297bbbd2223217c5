# The patch refiner. Name its run as task.predict.refiner.
base: pyramid-v3.yaml
task.model: {network: refiner, width: 32, pretrained: null}
