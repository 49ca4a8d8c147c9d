"""The manual's links, and the two READMEs' agreement."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def pages():
    folders = [ROOT / name for name in ("docs", "examples", "deploy")]
    return [*ROOT.glob("*.md"), *(page for folder in folders for page in folder.rglob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each is a file, and a heading in it or nothing."""
    found = re.findall(r"\]\(([^):#\s]*)(?:#([^)\s]*))?\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / file).resolve() if file else page, place) for file, place in found]


def test_every_link_leads_somewhere():
    broken = [
        f"{page.relative_to(ROOT)}: {file.name}#{place}"
        for page in pages()
        for file, place in links(page)
        if not file.exists() or (place and place not in anchors(file))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    assert not set((ROOT / "docs").rglob("*.md")) - {file for file, _ in links(ROOT / "README.md")}


def test_the_chinese_readme_has_the_same_commands_and_figures():
    english, chinese = ((ROOT / name).read_text() for name in ("README.md", "README.zh-CN.md"))
    facts = r"^    (\w[^#\n]*?) *(?:#|$)|(\d\.\d\dx.*|\d,\d{3})"
    missing = [
        fact
        for found in re.findall(facts, chinese, re.MULTILINE)
        if (fact := "".join(found)) not in english
    ]
    assert not missing
