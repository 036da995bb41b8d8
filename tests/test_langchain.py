import asyncio

import pytest
from langchain_core.documents import Document
from langchain_core.runnables import ConfigurableField
from langsmith import tracing_context
from pydantic import ValidationError

from streamidx import Index, InputError, kernels
from streamidx.langchain import StreamidxRetriever
from tests.oracle import Fit, ranked

TEXTS = ["red fox", "red red den", "the fox den", "red owl", "a red hen in a pen", "blue jay"]
YEARS = [{"year": 2020 + n} for n in range(len(TEXTS))]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Whatever the developer's environment says, nothing is traced to LangSmith."""
    monkeypatch.setattr(kernels, "mode", "interpreted")
    for name in ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER"):
        monkeypatch.delenv(name, raising=False)
    with tracing_context(enabled=False):
        yield


@pytest.fixture
def retriever():
    retriever = StreamidxRetriever.from_texts(TEXTS, YEARS, ids=range(len(TEXTS)))
    with retriever.index:
        yield retriever


def ids(documents):
    return [document.id for document in documents]


def best(documents, query, k=4):
    return [id for id, _ in ranked(Fit(documents).scores(query))[:k]]


def test_the_top_k_are_scikit_learns(retriever):
    expected = best({str(n): text for n, text in enumerate(TEXTS)}, "red fox")
    scores = Fit({str(n): text for n, text in enumerate(TEXTS)}).scores("red fox")
    assert retriever.invoke("red fox") == [
        Document(TEXTS[int(n)], id=n, metadata=YEARS[int(n)] | {"score": pytest.approx(scores[n])})
        for n in expected
    ]
    assert ids(retriever.invoke("red fox", k=2, verbose=False)) == expected[:2]
    retriever.k = 1
    assert ids(retriever.invoke("red fox")) == expected[:1]
    assert retriever.invoke("unheard of") == []


def test_updates_and_deletes_are_seen_at_once(retriever):
    assert retriever.add_documents([Document("fox fox jay", id="5")]) == ["5"]
    (new,) = retriever.add_texts(["fox"])
    assert retriever.delete(["0", "missing"]) == 1
    documents = {str(n): TEXTS[n] for n in range(1, 5)} | {"5": "fox fox jay", new: "fox"}
    assert ids(retriever.invoke("red fox")) == best(documents, "red fox")


def test_filters_apply_before_k(retriever):
    retriever.k, retriever.search_kwargs = 1, {"where": {"year": {"$gte": 2024}}}
    assert ids(retriever.invoke("red")) == ["4"]
    assert ids(retriever.invoke("red", filter={"year": 2023})) == ["3"]
    assert ids(asyncio.run(retriever.ainvoke("red", filter={"year": 2020}))) == ["0"]


def test_adding_and_deleting_can_be_awaited(retriever):
    async def change():
        added = await retriever.aadd_documents([Document("emu", id="a", metadata={"score": 7})])
        return added, await retriever.aadd_texts(["emu emu"], ids=["b"]), await retriever.adelete(["b"])

    assert asyncio.run(change()) == (["a"], ["b"], 1)
    assert [d.metadata for d in retriever.invoke("emu")] == [{"original_score": 7, "score": 1.0}]


def test_distinct_gives_the_best_passage_of_each_source(retriever):
    retriever.add_texts(["emu"] * 30 + ["emu egg"], [{"source": "a"}] * 30 + [{"source": "b"}])
    retriever.add_texts(["emu egg nest", "emu egg nest"])
    found = retriever.invoke("emu", distinct="source", k=9)
    assert [d.metadata.get("source") for d in found] == ["a", "b", None, None]
    assert retriever.invoke("emu", distinct="source", k=1, offset=1) == found[1:2]


def test_it_is_a_runnable(retriever):
    assert (retriever | ids).batch(["owl", "jay"]) == [["3"], ["5"]]
    adjustable = retriever.configurable_fields(k=ConfigurableField(id="k"))
    assert len(adjustable.invoke("red", {"configurable": {"k": 2}})) == 2


def test_a_file_outlives_the_retriever_and_a_second_run_adds_nothing(tmp_path):
    documents = [
        Document("red fox"),
        Document("red fox"),
        Document("我爱北京天安门", metadata={"lang": "zh"}),
    ]
    for _ in range(2):
        StreamidxRetriever.from_documents(iter(documents), path=tmp_path / "a.db", k=9).index.close()
    with Index(tmp_path / "a.db", readonly=True) as index:
        assert index.stats()["arrivals"] == len(index) == 3
        (found,) = StreamidxRetriever(index=index).invoke("北京")
    assert (found.page_content, found.metadata["lang"]) == ("我爱北京天安门", "zh")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.add_texts("red"), "texts must be a list"),
        (lambda r: r.add_texts(["one", "two"], [{}]), "2 texts but 1 metadatas"),
        (lambda r: r.add_texts(["one", None]), "document 2: text must be a string"),
        (lambda r: r.add_documents(["one"]), "must be a LangChain Document"),
        (lambda r: r.delete("12"), "ids must be a list"),
        (lambda r: r.invoke("red", filters={"year": 1}), "unknown search option 'filters'"),
        (lambda r: r.invoke("red", filter={}, where={}), "give one"),
        (lambda r: r.from_texts(TEXTS, tfidf_params={"min_df": 2}), "weighting="),
    ],
)
def test_bad_input_is_named_and_changes_nothing(retriever, call, message):
    with pytest.raises(InputError, match=message):
        call(retriever)
    assert len(retriever.index) == len(TEXTS)


def test_an_unknown_field_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ValidationError, match="filter"):
        StreamidxRetriever.from_texts(TEXTS, path=tmp_path / "a.db", filter={"year": 2020})
    with Index(tmp_path / "a.db") as index:
        assert len(index) == 0


def test_an_index_without_text_says_so():
    with Index(":memory:", store_text=False) as index, pytest.raises(InputError, match="store_text=False"):
        StreamidxRetriever(index=index).invoke("red")
