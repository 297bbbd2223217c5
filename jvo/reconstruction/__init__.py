"""From a tracking result to a data set for splats and NeRFs, a point cloud or a mesh. Nothing imports JAX."""
