"""The words that a browser shows of an HTML page."""

import html
import re
from typing import IO, Any

from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding
from streamidx.ingest.readers.content import Content

_DECLARATION = re.compile(
    rb"""<(?:meta\b[^<>]*?charset|\?xml\b[^<>]*?encoding)\s*=\s*["']?([\w.:-]+)""", re.I
)
# XHTML may close these in their opening tag; in HTML they would take the rest of the page as their content.
_SELF_CLOSED = re.compile(r"<(script|style|title|textarea|iframe|noscript|template)\b([^<>]*)/>", re.I)
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_UNSEEN = "script, style, template, noscript, iframe, rp, svg title, svg desc, svg metadata, a.headerlink"
_MENUS = (
    "nav, [role=navigation], [role=menu], [role=banner], [role=contentinfo], body > header, footer, aside,"
    " .nav, .navbar, .navigation, .menu, .sidebar, .breadcrumb, .breadcrumbs,"
    " #nav, #navigation, #menu, #sidebar"
)
# These do not end a word: "<b>H</b>ello" is one.
_INLINE = frozenset((
    "a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "code", "data", "dfn", "em", "font", "i", "ins",
    "kbd", "mark", "nobr", "q", "rb", "ruby", "s", "samp", "small", "span", "strike", "strong", "sub", "sup",
    "time", "tt", "u", "var", "wbr", "-comment",
))  # fmt: skip
_HEADINGS = frozenset(f"h{level}" for level in range(1, 7))
# Any other raised text is a footnote's mark or an exponent.
_RAISED_ENDINGS = frozenset(("st", "nd", "rd", "th", "er", "re", "ème", "me", "lle"))
_SPACES = re.compile(r"\s+")


def read_html(file: IO[bytes], options: ReadOptions) -> Content:
    data = decoding.whole_record(file)
    content = from_html(decoding.decode(data, options, declared_encoding(data)))
    if not content.text:
        content.notices.append("the page has no text, unless a script writes it")
    return content


def declared_encoding(page: bytes) -> str | None:
    found = _DECLARATION.search(page, 0, 1 << 16)
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    return found[1].decode() if found and not found[1].lower().startswith((b"utf-16", b"unicode")) else None


def from_html(source: str) -> Content:
    from selectolax.lexbor import LexborHTMLParser

    source = _CDATA.sub(lambda found: html.escape(found[1]), source) if "xmlns" in source[:1000] else source
    page = LexborHTMLParser(_SELF_CLOSED.sub(r"<\1\2></\1>", source))
    unseen = {node.mem_id for node in page.css(_UNSEEN)}
    title = page.css_first("head title")
    content = _shown(page.root, unseen | _menus(page))
    if content.text.strip() == (title.text().strip() if title else ""):
        # A page of nothing but links is a table of contents.
        content = _shown(page.root, unseen)
    content.describe(title=title and title.text())
    content.describe(title=content.sections and content.sections[0].heading)
    return content


def _menus(page: Any) -> set[int]:
    found: set[int] = set()
    for menu in page.css(_MENUS):
        links = menu.css("a")
        if 2 * sum(len(link.text(strip=True)) for link in links) > len(menu.text(strip=True)):
            # A footer or a sidebar may say more than its links. Navigation has only headings and separators.
            is_navigation = menu.tag == "nav" or menu.attributes.get("role") == "navigation"
            found.update(node.mem_id for node in ([menu] if is_navigation else links))
    return found


def _shown(root: Any, unseen: set[int]) -> Content:
    content = Content()
    line: list[str] = []
    # A string marks an edge of a block, and is the block's tag at its end.
    stack = [root]
    while stack:
        node = stack.pop()
        if isinstance(node, str):
            if line:
                text = _SPACES.sub(" ", "".join(line).replace("\xad", ""))
                content.add(text, "\n", heading=text.strip(" ¶") if node in _HEADINGS else None)
                line.clear()
        elif node.is_text_node:
            line.append(node.text_content or "")
        elif node.mem_id not in unseen:
            children = reversed(list(node.iter(include_text=True)))
            if node.tag not in _INLINE:
                stack += [node.tag or "", *children, ""]
            elif node.tag == "sup" and node.text() not in _RAISED_ENDINGS:
                line.append(f" {node.text()} ")
            else:
                stack += children
    return content
