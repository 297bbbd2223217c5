"""The host side: `Tracker`, `track_many`, the compile cache and the history in float64."""
