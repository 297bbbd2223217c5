"""Where pairs come from: rendered rooms, recordings, an index on disk or a simulator."""
