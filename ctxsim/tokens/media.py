"""Size images and PDFs. Only an image's header is decoded, and a PDF's text is left for others to count."""

import io
import logging
from binascii import a2b_base64
from bisect import bisect_left
from math import ceil

from ctxsim.models import Family

_PATCH_PIXELS = 28
# Documented: the long edge in pixels, and the patches, above which an image is shrunk.
_IMAGE_LIMITS: dict[Family, tuple[int, int]] = {"3.0": (1568, 1568), "4.7": (2576, 4784), "4.8": (2576, 4784)}
_HEADER_CHARACTERS = 1 << 12
_PDF_PAGES_READ = 20
_SILENCE = logging.NullHandler()  # Without a handler, what pypdf logs about a file goes to stderr.


def image_patches(width: int, height: int, family: Family) -> int:
    """Count an image's patches, after shrinking it to the largest size of its shape within the limits."""
    max_edge, max_patches = _IMAGE_LIMITS[family]
    long, short = max(width, height, 1), min(width, height)

    def patches(edge: int) -> int:
        return ceil(edge / _PATCH_PIXELS) * ceil(max(round(edge * short / long), 1) / _PATCH_PIXELS)

    edges = range(1, min(long, max_edge) + 1)
    return patches(bisect_left(edges, max_patches + 1, key=patches))


def image_size(data: str) -> tuple[int, int] | None:
    """Read width and height from a base64 image, or None if it is not one that the API takes."""
    from PIL import Image  # A lazy import would fail inside the `try`, and pass for a damaged image.

    characters = _HEADER_CHARACTERS
    while True:
        try:
            header = io.BytesIO(a2b_base64(data[:characters] + "=="))
            return Image.open(header, formats=("PNG", "JPEG", "GIF", "WEBP")).size
        except Exception:  # Pillow raises many types for a header that is cut short or damaged.
            if characters >= len(data):
                return None
            characters *= 8


def read_pdf(data: str) -> tuple[str, int] | None:
    """Return about the text of a base64 PDF and its number of pages, or None if it cannot be read.

    Extracting text is slow, so in a long file evenly spaced pages stand for their neighbours.
    """
    from pypdf import PdfReader  # Not lazy, as for images.

    logging.getLogger("pypdf").addHandler(_SILENCE)
    try:
        pages = PdfReader(io.BytesIO(a2b_base64(data))).pages
        step = ceil(len(pages) / _PDF_PAGES_READ)
        texts = [pages[number].extract_text() for number in range(0, len(pages), step)]
        return "\n".join(texts[number // step] for number in range(len(pages))), len(pages)
    except Exception:  # As for images.
        return None
