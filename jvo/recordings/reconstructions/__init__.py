"""Structure-from-motion models, which name their images: COLMAP's, and nerfstudio's `transforms.json`."""
