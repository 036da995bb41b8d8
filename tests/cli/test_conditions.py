import json

import pytest

from streamidx import Index
from tests.cli.running import error, printed, run

TABLE = """\
id,text,label,year,zip,price,open,day,Home town
12,word,spam,2020,007,1.50,TRUE,2020-06-01,New York
13,word,ham,2021,7,10,false,2021-01-15,a=b
14,word,,999,90210,n/a,,2019-12-31,
"""


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conditions")
    (folder / "rows.csv").write_text(TABLE)
    run("add", folder / "rows.db", folder / "rows.csv")
    with Index(folder / "rows.db") as index:
        index.add("word", id="json", metadata={"year": "2020", "tags": ["a", "b"], "big": 2**62 + 1})
    return folder / "rows.db"


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("year=2020", "12 json"),
        (" year == 2020 ", "12 json"),
        ('year="2020"', "json"),
        ("year!=2020", "13 14"),
        ("year>=2020", "12 13 json"),
        ("year>2020", "13"),
        ("day>1", ""),
        ("open>0", ""),
        ("tags<1", ""),
        ('{"year": {"$gte": 2020}}', "12 13"),
        ('{"year": {"$number": {"$gt": 999, "$lt": 2020.5}}}', "12 json"),
        ("year<2020", "14"),
        ("zip=007", "12"),
        ("zip=7", "13"),
        ("zip>=005", "12 13 14"),
        ("price=1.5", "12"),
        ("price=1.50", "12"),
        ("price>2", "13"),
        ("price=n/a", "14"),
        ("open=True", "12"),
        ("open=false", "13"),
        ("open=", "14 json"),
        ("open!=", "12 13"),
        ("day>=2020-06-01", "12 13"),
        ("day<'2020'", "14"),
        ("Home town=New York", "12"),
        ("Home town=a=b", "13"),
        ('day!="a, b=c"', "12 13 14 json"),
        ("tags=b", "json"),
        (f"big={2**62 + 1}", "json"),
        (f"big={2**62}", ""),
        ("big=" + "9" * 5000, ""),
        ("_id=12", "12"),
        ("id=12", "12"),
        ("id!=12", "13 14 json"),
        ("label=spam", "12"),
        ("label=", "14 json"),
        ("label!=", "12 13"),
        ("_label!=spam", "13 14 json"),
        ("_added>2001-01-31", "12 13 14 json"),
        ("_added<2001-01-31T00:00Z", ""),
        ('{"$or": [{"year": 999}, {"zip": "007"}]}', "12 14"),
    ],
    ids=lambda value: value[:30],
)
def test_a_condition_finds_what_it_says(db, condition, expected):
    assert [hit["id"] for hit in printed("search", db, "word", "--where", condition)] == expected.split()


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("year", "in quotes"),
        ("year=>2020", "one of = !="),
        ("year<>2020", "one of = !="),
        ("year!=2019 AND year!=2020", "repeat --where"),
        ("day!='a' and day!='b'", "repeat --where"),
        ("year>1&&year<3", "repeat --where"),
        ("=2020", "a field"),
        ("year>", "nothing to compare"),
        ("_id>9", "10 comes before 9"),
        ("_added>yesterday", "2026-01-31"),
        ("{'year': 2020}", "not valid JSON"),
        ('{"year": {"$like": 1}}', "$like"),
        ('{"year": {"$number": 1}}', "$gte"),
        ('{"year": {"$number": {"$gt": "1"}}}', "numbers only"),
    ],
)
def test_an_unclear_condition_is_refused(db, condition, cause):
    assert cause in error("search", db, "word", "--where", condition)


def test_a_filter_that_cannot_match_is_explained(db):
    assert (
        "has a field 'Year'. Their fields: Home town,"
        in run("search", db, "word", "--where", "Year=1").stderr
    )
    assert "'day' holds text" in run("delete", db, "--where", "day>=2020").stderr
    assert run("search", db, "word", "--where", "year=1").stderr == "No hits.\n"


@pytest.mark.parametrize("long", [2**63, 2**64 - 1, -(2**63) - 2, 10**30 + 1])
@pytest.mark.parametrize("shape", ["%s\n%s\n", "%s\n\n%s\n", "[%s, %s]"])
def test_long_integers_keep_their_digits(tmp_path, long, shape):
    db = tmp_path / "x.db"
    rows = [{"id": n, "text": "word", "code": n, "more": [2**63 - 1, 1e30]} for n in (long, long + 1)]
    run("add", db, "-", input=shape % tuple(map(json.dumps, rows)))
    for condition in (f"code={long}", json.dumps({"code": long})):
        (hit,) = printed("search", db, "word", "--where", condition)
        assert (hit["id"], hit["metadata"]) == (str(long), {"code": str(long), "more": [2**63 - 1, 1e30]})
