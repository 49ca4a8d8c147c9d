"""The manual's links, and the two READMEs' agreement."""

import re

from manual.pages import ROOT, blocks, pages, prose


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each is a file, and a heading in it or nothing."""
    found = re.findall(r"\]\(([^):#\s]*)(?:#([^)\s]*))?\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [
        ((ROOT / page).parent.joinpath(file).resolve() if file else ROOT / page, place)
        for file, place in found
    ]


def test_every_link_leads_somewhere():
    broken = [
        f"{page}: {file.name}#{place}"
        for page in pages()
        for file, place in links(page)
        if not file.exists() or (place and place not in anchors(file))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    assert not set((ROOT / "docs").rglob("*.md")) - {file for file, _ in links("README.md")}


def test_the_chinese_readme_has_the_same_commands_and_figures():
    def facts(page):
        code = [re.sub(r" +# .*", "", block.text) for block in blocks(page)]
        return code, sorted(re.findall(r"\d[\d.]*x(?![a-z])|\d+,\d{3}", prose(page)))

    assert facts("README.zh-CN.md") == facts("README.md")
