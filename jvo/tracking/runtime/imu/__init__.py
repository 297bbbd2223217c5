"""The host's share of inertial tracking: it buffers the samples, and checks them against the images."""
