"""From the bytes of images and videos to pixels."""
