"""What the layouts share: listing and pairing images, and reading the text files beside them."""
