"""A trained model as a file for serving."""
