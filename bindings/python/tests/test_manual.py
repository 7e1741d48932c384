"""Runs the Python samples of the README and the manual, and checks that the Rust ones are run too."""

import importlib.util
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}


@pytest.mark.parametrize("page", sorted(page for page, text in PAGES.items() if "```python" in text))
def test_python_samples(page, tmp_path, monkeypatch):
    """A page's samples are one program. The book hides the lines that start with `#~`. Only `.ci/full` has PyTorch."""
    samples = re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)
    has_torch = importlib.util.find_spec("torch") is not None
    program = "\n".join(sample for sample in samples if has_torch or "torch" not in sample).replace("#~ ", "")
    (tmp_path / "page.py").write_text(program)
    monkeypatch.chdir(tmp_path)
    runpy.run_path("page.py", run_name="sample")


def test_every_page_is_listed():
    tested, summary = (ROOT / "crates/umbel/src/manual.rs").read_text(), PAGES["docs/SUMMARY.md"]
    assert [page for page, text in PAGES.items() if "```rust" in text and f'"{page[:-3]}"' not in tested] == []
    assert {page for page in PAGES if f"({page.removeprefix('docs/')})" not in summary} == {
        "README.md",
        "docs/SUMMARY.md",
    }


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```|`.*?`", "", PAGES[page])
    ):
        file = (ROOT / page).parent / target if target else ROOT / page
        assert file.exists(), target
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], target
