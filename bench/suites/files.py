"""A folder of PDFs and office files.

Seven of R's manuals as PDFs, and 200 Word files and 20 workbooks written from the Linux documentation. The
peer reads them in one process with pypdf, python-docx and openpyxl, as streamidx 0.1.0 did. Both sides import
their libraries on the clock.
"""

import re
import shutil
from pathlib import Path

from bench.harness import corpora
from bench.harness.processes import STREAMIDX, command, in_new_process
from bench.harness.timing import best_of, timed
from bench.harness.trial import Trial, check

_MANUALS = "usr/share/R/doc/manual"
_WORD_FILES, _WORKBOOKS, _ROWS = 200, 20, 2000


def run(trial: Trial) -> None:
    folder = corpora.cached("office-files", _build)
    words: dict[str, set[str]] = {}
    seconds = best_of(
        2,
        {
            "ours": lambda: words.update(ours=in_new_process(_ours, folder)),
            "pypdf, python-docx, openpyxl": lambda: words.update(theirs=in_new_process(_theirs, folder)),
        },
    )
    # The peer leaves words broken at the ends of lines, so not all of its words are real.
    found = len(words["ours"] & words["theirs"]) / len(words["theirs"])
    check(found > 0.9, f"only {found:.0%} of the peer's words were found")
    trial.compare("Reading", seconds, target=5)
    for name, flags in (("`streamidx add`", ()), ("The same with `--passages 200`", ("--passages", 200))):
        trial.record(
            name, timed(command, STREAMIDX, "add", trial.scratch / f"{len(flags)}.db", folder, *flags)
        )


def _build(folder: Path) -> None:
    import docx
    import openpyxl

    folder.mkdir()
    for manual in (corpora.debian("r-doc-pdf", _MANUALS) / _MANUALS).glob("R-*.pdf"):
        shutil.copy(manual, folder)
    texts = [re.sub(r"[\0-\x08\x0b-\x1f]", "", text) for text in corpora.load("linux")]
    for number, text in enumerate(texts[:: len(texts) // _WORD_FILES][:_WORD_FILES]):
        document = docx.Document()
        for paragraph in _pieces(text, 50):
            document.add_paragraph(paragraph)
        document.save(folder / f"{number}.docx")
    lines = (line for text in texts for line in _pieces(text, 12) if line[:1].isalpha())
    for number in range(_WORKBOOKS):
        book = openpyxl.Workbook()
        book.active.append(["id", "text", "length"])
        for row, line in zip(range(_ROWS), lines, strict=False):
            book.active.append([f"{number}-{row}", line, len(line)])
        book.save(folder / f"{number}.xlsx")


def _pieces(text: str, length: int) -> list[str]:
    words = text.split()
    return [" ".join(words[start : start + length]) for start in range(0, len(words), length)]


def _ours(folder: Path) -> set[str]:
    from streamidx.ingest.reading import read_documents

    return _words([document.text for document in read_documents([folder])])


def _theirs(folder: Path) -> set[str]:
    import docx
    import openpyxl
    import pypdf

    texts = [page.extract_text() for path in folder.glob("*.pdf") for page in pypdf.PdfReader(path).pages]
    texts += [
        paragraph.text for path in folder.glob("*.docx") for paragraph in docx.Document(path).paragraphs
    ]
    for path in folder.glob("*.xlsx"):
        texts += [row[1] for row in openpyxl.load_workbook(path, read_only=True).active.values]
    return _words(texts)


def _words(texts: list[str]) -> set[str]:
    return {word for word in set(" ".join(texts).split()) if word.isalpha()}
