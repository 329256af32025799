"""Sizes past which input is refused, set well above what labs bring."""

MAX_CLASSES = 32
MAX_MODEL_BYTES = 512 * 2**20  # unpacked
MAX_MANIFEST_BYTES = 8 * 2**20
MAX_MODEL_MEMBERS = 1000
MAX_NETWORK_BYTES_PER_CORE = 2**30  # working memory while a model's network runs
MAX_GLCM_WINDOW = 2001  # keeps every co-occurrence count exact in float32
MIN_SIMULATED_SIDE = 32
MAX_SIMULATED_PIXELS = 30_000_000

# Images above this are read window by window.
MOSAIC_PIXELS = 64 * 2**20
# Images that cannot be read by window (PNG, JPEG, BMP, CZI, LIF) are held whole.
MAX_WHOLE_PIXELS = 256 * 2**20
MAX_MOSAIC_PIXELS = 20 * 10**9
MAX_IMAGES_PER_FILE = 10_000
MAX_TABLE_BYTES = 64 * 2**20
MAX_TABLE_ROWS = 1_000_000
MAX_STORED_NEIGHBOURS = 1_000_000  # the search needs about 200 bytes for each
