import base64
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxsim.tokens import count_blocks
from ctxsim.tokens.media import image_patches, image_size, read_pdf
from tests.tokens.samples import saved, user


def pdf(pages):
    """A PDF whose every page says "Page text". Its cross-reference table is missing, as pypdf will notice."""
    kids = " ".join(f"{5 + page} 0 R" for page in range(pages))
    drawing = "BT /F 12 Tf (Page text) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {pages} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        *["<< /Type /Page /Parent 2 0 R /Contents 4 0 R /Resources << /Font << /F 3 0 R >> >> >>"] * pages,
    ]
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    return base64.b64encode(
        f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\nstartxref\n1\n%%EOF".encode()
    ).decode()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_each_format_gives_its_size(kind):
    assert image_size(saved(kind, 321, 123)) == (321, 123)


def test_a_size_is_found_behind_long_metadata_and_line_breaks():
    data = saved("JPEG", 40, 30, icc_profile=b"x" * 100_000)
    assert image_size(data) == image_size(base64.encodebytes(base64.b64decode(data)).decode()) == (40, 30)


@pytest.mark.parametrize("data", ["a", "é", "AAAA" * 5000, saved("PNG", 9, 9)[:20]], ids=len)
def test_damaged_files_have_no_size(data):
    assert image_size(data) is None
    assert read_pdf(data) is None


@pytest.mark.parametrize(
    ("size", "older", "newer"),
    [((1, 1), 1, 1), ((1000, 1000), 1296, 1296), ((1920, 1080), 1560, 2691), ((3840, 2160), 1560, 4784)],
)
def test_large_images_are_shrunk(size, older, newer):
    assert (image_patches(*size, "3.0"), image_patches(*size, "4.8")) == (older, newer)


@given(width=st.integers(1, 9000), height=st.integers(1, 9000))
def test_no_image_exceeds_the_limit_whichever_way_up(width, height):
    assert 1 <= image_patches(width, height, "3.0") == image_patches(height, width, "3.0") <= 1568


@pytest.mark.parametrize("pages", [1, 3, 45])
def test_a_pdf_costs_its_text_and_a_picture_of_each_page(pages):
    text, found = read_pdf(pdf(pages))
    assert (text.count("Page text"), found) == (pages, pages)
    block = {"type": "document", "source": {"type": "base64", "data": pdf(pages)}}
    assert 1500 * pages < count_blocks([user(block)], "3.0").tokens[0] < 1700 * pages


@pytest.mark.parametrize(("library", "read"), [("PIL", image_size), ("pypdf", read_pdf)])
def test_a_library_that_fails_to_load_is_not_taken_for_a_damaged_file(monkeypatch, library, read):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError):
        read("AAAA")
