"""A LangChain retriever over an index: TFIDFRetriever, with updates, deletes, filters and a file."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self

import xxhash

from streamidx.analysis.analyzer import Analyzer
from streamidx.checks import whole_number
from streamidx.errors import InputError, missing_extra, no_text
from streamidx.index import Id, Index
from streamidx.records import Hit
from streamidx.scoring.weighting import Weighting
from streamidx.search.options import Options
from streamidx.segments.batch import Batch, batches

try:
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import run_in_executor
    from pydantic import ConfigDict, Field
except ImportError:
    raise missing_extra("streamidx.langchain", "langchain") from None

Metadatas = Iterable[Mapping[str, Any] | None] | None
Ids = Iterable[Id | None] | None

_OPTIONS = ("filter", "distinct", *(name for name in Options.__match_args__ if name != "include"))


class StreamidxRetriever(BaseRetriever):
    """The best `k` documents of an index. Each shares a term with the query, so there may be fewer.

    `search_kwargs` are options of `Index.search`, with `filter` as another name for `where`. An option given
    to `invoke` takes the place of the same one there. `distinct` keeps the best hit for each value of a
    field, such as the `source` of passages. Each document's metadata has its `score`.
    """

    # A misspelt filter must not pass unnoticed.
    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    index: Index
    k: int = 4
    search_kwargs: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        metadatas: Metadatas = None,
        tfidf_params: None = None,
        *,
        ids: Ids = None,
        path: str | os.PathLike[str] = ":memory:",
        analyzer: Analyzer | str | None = None,
        weighting: Weighting | None = None,
        **fields: Any,
    ) -> Self:
        """Open or create an index and add the texts. Running the same call again adds nothing twice."""
        if tfidf_params:
            raise InputError(
                "tfidf_params is not supported: pass analyzer=Analyzer(...), weighting=Weighting(...)"
            )
        batch = _batch(texts, metadatas, ids)
        _name_by_content(batch)
        index = Index(path, analyzer=analyzer, weighting=weighting)
        try:
            retriever = cls(index=index, **fields)
            index.add_batch(batch)
        except BaseException:
            index.close()
            raise
        return retriever

    @classmethod
    def from_documents(cls, documents: Iterable[Document], *, ids: Ids = None, **options: Any) -> Self:
        """`from_texts` for Documents."""
        texts, metadatas, own_ids = _columns(documents)
        return cls.from_texts(texts, metadatas, ids=own_ids if ids is None else ids, **options)

    def add_texts(self, texts: Iterable[str], metadatas: Metadatas = None, *, ids: Ids = None) -> list[str]:
        """Add texts in one commit, replacing those with the same ids. Returns the ids."""
        return self.index.add_batch(_batch(texts, metadatas, ids))

    def add_documents(self, documents: Iterable[Document], *, ids: Ids = None) -> list[str]:
        """`add_texts` for Documents."""
        texts, metadatas, own_ids = _columns(documents)
        return self.add_texts(texts, metadatas, ids=own_ids if ids is None else ids)

    def delete(self, ids: Iterable[Id]) -> int:
        """Delete documents, and return how many there were."""
        return self.index.delete(*_listed("ids", ids))

    async def aadd_texts(
        self, texts: Iterable[str], metadatas: Metadatas = None, *, ids: Ids = None
    ) -> list[str]:
        """`add_texts` on another thread."""
        return await run_in_executor(None, self.add_texts, texts, metadatas, ids=ids)

    async def aadd_documents(self, documents: Iterable[Document], *, ids: Ids = None) -> list[str]:
        """`add_documents` on another thread."""
        return await run_in_executor(None, self.add_documents, documents, ids=ids)

    async def adelete(self, ids: Iterable[Id]) -> int:
        """`delete` on another thread."""
        return await run_in_executor(None, self.delete, ids)

    def _get_relevant_documents(self, query: str, *, run_manager: object, **options: Any) -> list[Document]:
        if not self.index.store_text:
            raise no_text("a retriever")
        options.pop("verbose", None)  # LangChain's own, which it passes on.
        chosen: dict[str, Any] = (
            {"k": self.k} | _search_options(self.search_kwargs) | _search_options(options)
        )
        if (field := chosen.pop("distinct", None)) is None:
            hits = self.index.search(query, include=("text", "metadata"), **chosen)
        else:
            hits = self._distinct(query, field, **chosen)
        return [Document(hit.text or "", id=hit.id, metadata=_with_score(hit)) for hit in hits]

    def _distinct(self, query: str, field: str, k: int, offset: int = 0, **options: Any) -> list[Hit]:
        wanted = depth = whole_number("offset", offset, 0) + whole_number("k", k, 0)
        while True:
            depth *= 4
            hits = self.index.search(query, depth, include=("text", "metadata"), **options)
            best: dict[object, Hit] = {}
            for hit in hits:
                value = (hit.metadata or {}).get(field)
                # A document without the field stands for itself.
                best.setdefault((hit.id,) if value is None else repr(value), hit)
            if len(best) >= wanted or len(hits) < depth:
                return list(best.values())[offset:wanted]

    async def _aget_relevant_documents(self, query: str, **options: Any) -> list[Document]:
        return await run_in_executor(None, self._get_relevant_documents, query, **options)


def _with_score(hit: Hit) -> dict[str, Any]:
    own = {"original_score" if key == "score" else key: value for key, value in (hit.metadata or {}).items()}
    return own | {"score": hit.score}


def _search_options(options: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := options.keys() - _OPTIONS:
        raise InputError(f"unknown search option {min(unknown)!r}: choose from {', '.join(_OPTIONS)}")
    if "filter" in options and "where" in options:
        raise InputError("filter and where are the same option: give one")
    return {"where" if name == "filter" else name: value for name, value in options.items()}


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes | Mapping | Document) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not {type(values).__name__}")
    return list(values)


def _columns(documents: Iterable[Document]) -> tuple[list[str], Metadatas, Ids]:
    listed = _listed("documents", documents)
    for number, document in enumerate(listed, 1):
        if not isinstance(document, Document):
            raise InputError(f"document {number} must be a LangChain Document, not {type(document).__name__}")
    return [d.page_content for d in listed], [d.metadata for d in listed], [d.id for d in listed]


def _batch(texts: Iterable[str], metadatas: Metadatas, ids: Ids) -> Batch:
    records = [{"text": text} for text in _listed("texts", texts)]
    for name, key, given in (("metadatas", "metadata", metadatas), ("ids", "id", ids)):
        if given is not None:
            values = _listed(name, given)
            if len(values) != len(records):
                raise InputError(f"there are {len(records)} texts but {len(values)} {name}")
            for record, value in zip(records, values, strict=True):
                record[key] = value
    return next(batches(records, len(records) + 1), Batch())


def _name_by_content(batch: Batch) -> None:
    """Give each document without an id one that the next run will give it too. Copies are numbered."""
    copies: Counter[str] = Counter()
    for row, id in enumerate(batch.ids):
        if id is None:
            digest = xxhash.xxh3_128_hexdigest(f"{batch.metadata[row]}\n{batch.texts[row]}".encode())
            copies[digest] += 1
            batch.ids[row] = f"{digest}-{copies[digest]}"
