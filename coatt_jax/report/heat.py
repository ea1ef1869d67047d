"""Evidence and attention as colour, on one scale for the picture, the report and the page."""

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from PIL import Image

# Full colour takes at least this many times an even share, so that a flat map looks flat.
FULL_HEAT = 4
WORD_COLOUR = (255, 150, 30)
# Red, green, blue and opacity: what is ignored fades to dark, the rest glows.
_RAMP = [(10, 15, 60, 140), (60, 40, 130, 90), (215, 50, 80, 100), (255, 140, 20, 110)]
_COLOURS = LinearSegmentedColormap.from_list("heat", np.divide([*_RAMP, (255, 240, 70, 120)], 255))


def strength(weights: np.ndarray) -> np.ndarray:
    """From 0 to 1, in proportion to weights that sum to 1."""
    weights = np.asarray(weights, np.float32)
    return weights / max(weights.max(), min(1, FULL_HEAT / weights.size))


def caption(weights: np.ndarray) -> str:
    """The peak as a multiple of the mean weight: 1.0 is a flat map."""
    return f"peak {float(weights.max()) * weights.size:.1f}× mean"


def place(weights: np.ndarray) -> str:
    """The ninth of the photo that holds the peak, for those who cannot see the map."""
    peak = np.array(np.unravel_index(weights.argmax(), weights.shape))
    row, column = (3 * (peak + 0.5) / weights.shape).astype(int)
    return f"{('top', 'middle', 'bottom')[row]} {('left', 'centre', 'right')[column]}"


def fit(photo: Image.Image, width: int, height: int) -> Image.Image:
    """The whole photo in its own proportions, as large as the box allows."""
    scale = min(width / photo.width, height / photo.height)
    size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
    return photo.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)


def overlay(photo: Image.Image, weights: np.ndarray) -> Image.Image:
    """The map stretched over the whole photo, just as the photo was stretched for the backbone."""
    smooth = Image.fromarray(strength(weights)).resize(photo.size, Image.Resampling.BICUBIC)
    colours = Image.fromarray(_COLOURS(np.asarray(smooth), bytes=True))
    # Muted, so that a red thing in the photo is not taken for heat.
    muted = Image.blend(photo, photo.convert("L").convert("RGB"), 0.5)
    return Image.alpha_composite(muted.convert("RGBA"), colours).convert("RGB")
