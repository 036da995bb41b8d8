import gzip
import io
import json

import pytest

from streamidx.ingest.readers import decoding
from tests.ingest import samples
from tests.ingest.samples import document, read

pytestmark = pytest.mark.usefixtures("in_scratch")


def paragraph(text):
    return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"


def test_a_control_character_does_not_make_a_text_binary():
    assert document("typescript", "stopped \x03 by \x1b[31mhand\x1b[0m\r\n")[0] == "stopped \x03 by hand\n"
    assert "binary" in read("photo.jpg", b"\xff\xd8\0\0")[1][0]


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("intro\n\n```sh\n# a comment\n```\n\n## Part\n\n# The *title* [![CI](a.svg)](b)\n", "The title"),
        ("---\ntitle: 'Front: matter'\n---\n# Other\n", "Front: matter"),
        ("Underlined\n==========\n\ntext", "Underlined"),
        ("#hashtag and no heading", None),
    ],
)
def test_markdown_gives_its_title(text, title):
    assert document("a.md", text) == (text, {"title": title} if title else {})


def test_a_notebook_gives_its_cells_and_no_picture():
    picture = {"data": {"image/png": "iVBORw0KGgo" * 50, "text/plain": ["<Figure>"]}}
    cells = [
        {"cell_type": "markdown", "source": ["# Sales\n", "![](data:image/png;base64,iVBORw0KGgo=)"]},
        {"cell_type": "code", "source": "# not a title\nplot()", "outputs": [picture, {"text": ["done\n"]}]},
    ]
    text = "# Sales\n![]()\n\n# not a title\nplot()\n\ndone"
    assert document("a.ipynb", json.dumps({"cells": cells})) == (text, {"title": "Sales"})
    assert "not a notebook" in read("a.ipynb", "[]")[1][0]


@pytest.mark.parametrize(
    ("page", "text"),
    [
        (
            "<style>p{}</style><p><b>H</b>el<!-- x -->lo &amp; bye<p>a<br>b<script>no()</script>",
            "Hello & bye\na\nb",
        ),
        ("<table><tr><td>c<td>d</table><svg><title>icon</title><text>drawn</text></svg>", "c\nd\ndrawn"),
        ("<p>treaty<sup><a>3</a></sup>of the 1<sup>st</sup>, hy&shy;phen", "treaty 3 of the 1st, hyphen"),
        ('<html xmlns="x"><head><script src="a.js"/></head><body><![CDATA[a < b]]> fox</body>', "a < b fox"),
        (
            "<nav><a>Home</a> <a>Shop</a></nav><p>story <a>link</a><footer>© Al <a>Privacy</a>",
            "story link\n© Al",
        ),
        ("<nav><a>Home</a><p>The tag is never closed.", "Home\nThe tag is never closed."),
        ("<div role=navigation><h4>Next</h4><a>Streams</a> » <a>Queues</a></div><p>story", "story"),
        ("<nav><a>Contents</a></nav>", "Contents"),
        ('<meta charset="gb2312"><p>预算镕'.encode("gb18030"), "预算镕"),
        ('<meta http-equiv=content-type content="text/html; charset=latin1">cœur'.encode("cp1252"), "cœur"),
        ("<?xml version='1.0' encoding='Shift_JIS'?><p>①請求".encode("cp932"), "①請求"),
    ],
)
def test_html_gives_the_words_that_a_browser_shows(page, text):
    assert document("a.html", page)[0] == text


def test_html_gives_its_title_or_first_heading():
    assert document("a.html", "<title> A\n b</title><h1>C</h1>") == ("A b\nC", {"title": "A b"})
    assert document("a.html", "<h1>C <b>d</b></h1>e")[1] == {"title": "C d"}


def test_pdf_joins_broken_words_and_keeps_compounds():
    lines = "(a reim-) Tj (bursement for well-) ' (known and well-known anti-) ' (Roman) ' "
    text, metadata = document("a.pdf", samples.pdf(lines, "(treaty) Tj /F 7 Tf 3 Ts (3) Tj", title="Deed"))
    assert text == "a reimbursement for well-known and well-known anti-Roman\n\ntreaty 3"
    assert metadata == {"title": "Deed"}


@pytest.mark.parametrize(
    "annotation", ["/Subtype/Widget/FT/Tx/T(name)/V(Larkspur)", "/Subtype/Text/Contents(Larkspur)"]
)
def test_pdf_has_its_form_values_and_notes(annotation):
    assert (
        document("a.pdf.gz", gzip.compress(samples.pdf("(Name:) Tj", annotation=annotation)))[0]
        == "Name:\nLarkspur"
    )


def test_pdf_without_text_or_password_says_so():
    import pypdf

    picture = "ET BI /W 1 /H 1 /BPC 8 /CS /G ID x EI BT"
    assert "OCR" in read("a.pdf", samples.pdf(picture))[1][0]
    rows, (message,) = read("a.pdf", samples.pdf("(cover) Tj", picture))
    assert rows[0][0] == "cover" and "page 2;" in message
    for password in ("", "secret"):
        writer = pypdf.PdfWriter(io.BytesIO(samples.pdf("(fox) Tj")))
        writer.encrypt(password, "owner", algorithm="AES-128")
        writer.write("b.pdf")
        rows, messages = read("b.pdf")
        assert "needs a password" in messages[0] if password else rows[0][0] == "fox"


@pytest.mark.parametrize("namespace", [samples.WORD, samples.STRICT_WORD])
def test_word_has_every_part_and_glues_no_words(namespace):
    box = f"<w:txbxContent>{paragraph('box')}</w:txbxContent>"
    box = f"<w:pict><v:shape><v:textbox>{box}</v:textbox></v:shape></w:pict>"
    body = (
        "<w:p><w:r><w:t>Hel</w:t></w:r><w:r><w:t>lo</w:t><w:cr/><w:t>treaty</w:t></w:r>"
        '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>3</w:t></w:r>'
        '<w:r><w:footnoteReference w:id="2"/><w:endnoteReference w:id="2"/></w:r></w:p>'
        f"<w:p><w:r>{box}</w:r><w:r><w:t>after</w:t></w:r></w:p>"
        f"<w:tbl><w:tr><w:tc>{paragraph('left')}</w:tc><w:tc>{paragraph('right')}</w:tc></w:tr></w:tbl>"
    )
    data = samples.docx(
        body,
        namespace,
        footnotes=f'<w:footnote w:id="2">{paragraph("footnote")}</w:footnote>',
        endnotes=f'<w:endnote w:id="2">{paragraph("endnote")}</w:endnote>',
        header1=paragraph("header"),
        header2=paragraph("header"),
        footer1="<w:p><w:r><w:instrText>PAGE</w:instrText><w:t>foot</w:t>\n <w:t>er</w:t></w:r></w:p>",
        comments=f"<w:comment>{paragraph('comment')}</w:comment>",
    )
    words = "Hello treaty 3 box after left right footnote endnote header footer comment"
    assert " ".join(document("a.docx", data)[0].split()) == words


def test_files_written_by_office_libraries():
    import docx
    import pptx

    letter = docx.Document()
    letter.core_properties.title, letter.core_properties.author = "Lease", "Ada"
    letter.add_paragraph("rent")
    letter.save("a.docx")
    assert document("a.docx") == ("rent", {"title": "Lease", "author": "Ada"})
    deck = pptx.Presentation()
    deck.core_properties.title = ""
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Plan", "grow"
    slide.notes_slide.notes_text_frame.text = "smile"
    deck.save("a.pptx")
    text, metadata = document("a.pptx")
    assert (text.split(), metadata["title"]) == (["Plan", "grow", "smile"], "Plan")


COMMENT = "<office:annotation><dc:creator>Al</dc:creator><text:p>note</text:p></office:annotation>"


@pytest.mark.parametrize(
    ("name", "data", "words", "title"),
    [
        (
            "a.odt",
            samples.open_document("text", f"<text:p>fox{COMMENT}</text:p>", "T", "top"),
            "fox top note",
            "T",
        ),
        ("a.epub", samples.epub("T", "<p>red <em>fox</em></p>"), "T red fox", "T"),
        ("a.doc", samples.doc("red 狐", "top \x13PAGE\x141\x15"), "red 狐 top 1", None),
        (
            "a.rtf",
            rb"{\rtf1\ansi\ansicpg1251{\info{\title \'df}}{\header top\par}\'e4\'e0\par}",
            "да top",
            "Я",
        ),
        ("really-rtf.doc", rb"{\rtf1\ansi fox\par}", "fox", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats(name, data, words, title):
    text, metadata = document(name, data)
    assert (text.split(), metadata.get("title")) == (words.split(), title)


@pytest.mark.parametrize("suffix", ["docx", "pptx", "xlsx"])
def test_an_encrypted_office_file_asks_for_its_password(suffix):
    data = samples.compound_file({"EncryptionInfo": b"", "EncryptedPackage": b""})
    assert "needs a password" in read(f"a.{suffix}", data)[1][0]


def test_an_office_file_without_text_is_an_error_and_not_an_empty_document():
    rows, (message,) = read("a.docx", samples.docx("<w:p/>"))
    assert not rows and "no text" in message


@pytest.mark.parametrize("suffix", ["docx", "epub", "xlsx", "pdf.gz"])
def test_expansion_is_limited(suffix, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_FILE_BYTES", 1 << 20)
    zeros = bytes(1 << 21)
    bomb = gzip.compress(zeros) if suffix.endswith("gz") else samples.zipped({"a.xml": zeros})
    assert "past the limit" in read(f"a.{suffix}", bomb)[1][0]


def test_nesting_is_limited():
    tables = "<w:tbl><w:tr><w:tc>" * 5000 + paragraph("deep") + "</w:tc></w:tr></w:tbl>" * 5000
    assert "limit on expansion or nesting" in read("a.docx", samples.docx(tables))[1][0]
