import re

import guides
import pytest
import reference
from support import ROOT, inline

from fringeline.cli.app import app
from fringeline.pipeline.mode import modes

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
NUMBER = re.compile(r"(?<![\w.])[-+]?\d+\.?\d*(?:e[-+]\d+)?(?![\w])")


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", reference.PAGES)
def test_the_generated_pages_are_those_that_the_code_gives(page):
    assert read(ROOT / "docs" / page) == reference.PAGES[page](), "run docs/tools/reference.py"


def test_the_tables_of_arrays_and_flags_are_those_that_the_modes_declare():
    arrays, flags = read(ROOT / "docs/results.md").split("## Flags")
    declared = {}
    for mode in modes().values():
        for output in mode.layout.outputs:
            declared.setdefault((output.name, output.unit), []).append(mode.name)
    listed = re.findall(r"^\| `(\w+)` \| (.*?) \| (.*?) ?\|", arrays, re.MULTILINE)
    for (name, unit), owners in declared.items():
        (row,) = [row for row in listed if row[0] == name and owners[0] in row[1].split(", ")]
        assert set(owners) <= set(row[1].split(", ")), name
        assert unit in row[2], name
    assert {row[0] for row in listed} == {name for name, _ in declared}
    assert set(re.findall(r"^\| `(\w+)` \|", flags, re.MULTILINE)) == {
        flag.name for mode in modes().values() for flag in mode.layout.flags
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text := read(page)):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", read(linked), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
    for command in re.findall(r"^fringeline ([^#\n]+)", text, re.MULTILINE):
        app.parse_args(command.strip(), exit_on_error=False)


def split(line):
    return NUMBER.sub("", line).split(), [float(each) for each in NUMBER.findall(line)]


@pytest.mark.parametrize("guide", guides.GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_gives_the_numbers_and_the_pictures_that_it_shows(guide, tmp_path):
    timed, compared = guide.stem == "latency", 0

    def run(words, folder):
        done = inline(*words, cwd=folder)
        assert done.returncode == 0 or (
            timed and re.search("over the budget|not processed", done.stderr)
        ), done.stderr
        return done.stdout

    for shown, made in guides.follow(guide, tmp_path, run):
        if not isinstance(shown, str):
            assert made.stat().st_size > 10_000
            continue
        printed = list(map(split, made.splitlines()))
        for words, numbers in map(split, shown.splitlines()):
            found = [own for text, own in printed if text == words and len(own) == len(numbers)]
            assert found, (words, made)
            # Times are the machine's own, so only their lines are looked for.
            assert timed or pytest.approx(numbers, rel=0.005, abs=0.002) in found, (words, made)
            compared += 1
    assert compared
