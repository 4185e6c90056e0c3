import re

import pytest
from support import ROOT

from fringeline.cli.app import app
from fringeline.pipeline.mode import all_settings, modes

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_setting_and_flag_is_in_the_manual():
    settings, holography = (
        (ROOT / "docs" / f"{name}.md").read_text() for name in ("settings", "holography")
    )
    assert set(re.findall(r"^\| `(\w+)` \|", settings, re.MULTILINE)) == set(
        all_settings().model_fields
    )
    flags = {flag.name for mode in modes().values() for flag in mode.layout.flags}
    assert [flag for flag in flags if f"`{flag}`" not in holography] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text()
    for target in re.findall(r"\]\(([\w./]+)[#)]", text):
        assert (page.parent / target).exists()
    for command in re.findall(r"^fringeline ([^#\n]+)", text, re.MULTILINE):
        app.parse_args(command.strip(), exit_on_error=False)
