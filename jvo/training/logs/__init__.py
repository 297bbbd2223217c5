"""What a run reports: rows of metrics, TensorBoard, and the results and report at its end."""
