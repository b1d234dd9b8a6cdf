import re

import pytest

from tests.manual.pages import PAGES, ROOT, name_of, prose


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", prose(PAGES[0]))) == {
        it.name for it in ROOT.glob("docs/*.md")
    }
