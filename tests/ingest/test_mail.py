import base64
import mailbox
from email.message import EmailMessage
from pathlib import Path

import pytest

from streamidx.ingest.reading import read_documents
from tests.ingest import samples
from tests.ingest.samples import document, read

pytestmark = pytest.mark.usefixtures("in_scratch")


def message(subject, body, **content):
    mail = EmailMessage()
    mail["Subject"] = subject
    mail.set_content(body, **content)
    return mail


def words(mail):
    return " ".join(document("a.eml", mail.as_bytes())[0].split())


def test_addresses_are_bare_and_names_are_kept():
    mail = message("北京 trip", "x")
    mail["From"], mail["To"] = '"Ström, Åsa" <Asa@Example.org>', "a@example.net, Bo <b@example.net>"
    mail["Cc"], mail["Date"] = "Cy <c@example.net>", "Fri, 31 Jan 2020 10:00:00 +0100"
    assert document("a.eml", mail.as_bytes())[1] == {
        "subject": "北京 trip",
        "from": "asa@example.org",
        "sender": "Ström, Åsa",
        "to": ["a@example.net", "b@example.net"],
        "cc": ["c@example.net"],
        "recipients": ["Bo", "Cy"],
        "date": "2020-01-31T10:00:00+01:00",
    }


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("shift_jis", "cp932", "②見積"),
        ("windows-874", "cp874", "ขอบคุณ"),
        ("iso-8859-1", "cp1252", "œuf"),
        ("gb2312", "gbk", "镕基"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("iso-2022-jp", "iso-2022-jp", "見積"),
        ("us-ascii", "utf-8", "œuf"),
        ("x-unknown", "utf-8", "œuf"),
    ],
)
def test_a_charset_means_what_mail_programs_mean_by_it(label, codec, text):
    data = text.encode(codec)
    for subject in (f"=?{label}?B?{base64.b64encode(data).decode()}?=".encode(), data):
        raw = b"Subject: Re: %b\nContent-Type: text/plain; charset=%b\n\n%b" % (subject, label.encode(), data)
        assert document("a.eml", raw)[0] == f"Re: {text}\n\n{text}"


def test_bytes_that_do_not_decode_are_reported():
    rows, (notice,) = read("a.eml", b"Subject: s\n\ncaf\xe9 menu")
    assert "menu" in rows[0][0] and "--encoding" in notice
    assert document("a.eml", encoding="cp1252")[0] == "s\n\ncafé menu"


def test_text_after_a_picture_and_forwarded_messages_are_read():
    inner = message("Offer", "inner")
    inner["From"] = "Al <al@example.org>"
    mail = message("Fwd", "before")
    mail.add_attachment(b"\x89PNG\0", maintype="image", subtype="png", disposition="inline")
    mail.add_attachment("after", disposition="inline")
    mail.add_attachment(inner)
    mail.add_attachment(message("Saved", "file").as_bytes(), "application", "octet-stream", filename="a.eml")
    assert words(mail) == "Fwd before after Offer Al al@example.org inner Saved file"
    encoded = base64.encodebytes(inner.as_bytes())
    raw = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n" + encoded
    assert document("a.eml", raw)[0].endswith("inner")


@pytest.mark.parametrize(
    ("plain", "expected"), [("", "s red fox"), ("Red fox.", "s Red fox."), ("See HTML", "s See HTML red fox")]
)
def test_alternatives_lose_no_word_and_double_none(plain, expected):
    mail = message("s", plain)
    mail.add_alternative("<p>red <b>fox</b>", subtype="html")
    assert words(mail) == expected


def test_attachments_are_read_or_named():
    mail = message("s", "body")
    mail.add_attachment(samples.pdf("(invoice) Tj"), "application", "pdf")
    mail.add_attachment(samples.xls([["ledger"]]), "application", "octet-stream", filename="账.xls")
    mail.add_attachment("a,北京", subtype="csv", charset="gbk", filename="t.csv")
    mail.add_attachment(b"nothing", "application", "pdf", filename="torn.pdf")
    mail.add_attachment(samples.zipped({"a": "b"}), "application", "zip", filename="all.zip")
    ((text, _, metadata, _),), (torn, binary) = read("a.eml", mail.as_bytes())
    assert text.split() == ["s", "body", "invoice", "ledger", "a,北京"]
    assert metadata["attachments"] == ["账.xls", "t.csv", "torn.pdf", "all.zip"]
    assert "'torn.pdf' is left out: the file is damaged" in torn and "'all.zip'" in binary


@pytest.mark.parametrize("depth", [40, 5000])
def test_nesting_is_limited(depth):
    assert "nested past the limit" in read("a.eml", "Content-Type: message/rfc822\n\n" * depth + "\nx")[1][0]


@pytest.mark.parametrize("name", ["a.mbox", "Inbox"])
def test_a_mailbox_is_a_document_a_message_whose_ids_outlast_a_deletion(name):
    box = mailbox.mbox(name)
    first = box.add(message("one", "ladder", cte="base64"))
    for _ in range(2):
        box.add(message("two", "a\n\nFrom here at 10:30"))
    box.flush()
    before = {found.id: found.text.strip() for found in read_documents([name])}
    assert list(before.values()) == ["one\n\nladder", *["two\n\na\n\nFrom here at 10:30"] * 2]
    box.remove(first)
    box.close()
    assert [row[1] for row in read(name)[0]] == list(before)[1:]


def test_a_maildir():
    mailbox.Maildir("spam").add(message("one", "ladder", cte="base64"))
    (path,) = Path("spam/new").iterdir()
    ((text, _, metadata, label),), _ = read(str(path), label_from_folder=True)
    assert (text, metadata, label) == ("one\n\nladder", {"subject": "one"}, "spam")
