"""Rewrite the generated parts of the docs: `make docs`."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.docs.pages import PAGES, make_project, refreshed

for page in PAGES:
    with TemporaryDirectory() as folder, chdir(folder):
        make_project(Path(folder))
        if (text := refreshed(page.read_text())) != page.read_text():
            page.write_text(text)
            print(f"rewrote {page.name}")
