"""The stated limits on input. Each lies well above what users bring."""

MAX_PIXELS = 250_000_000
MAX_IMAGE_BYTES = 400_000_000
MAX_IMAGES_PER_REQUEST = 1_000
MAX_REQUEST_BYTES = 4_000_000_000
