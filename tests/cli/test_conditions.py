import json
import time
from datetime import UTC, datetime, timedelta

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
        ("day<2020-06-01T09:00Z", "14"),
        ("day=2020-06-01T09:00Z", "12"),
        ("Home town<a", "12"),
        ("zip<'7'", "12"),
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
        ("_added>1h", "12 13 14 json"),
        ("_added<1h", ""),
        ("_added!=2001-01-31", "12 13 14 json"),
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
        ("_added=7d", "an age takes < or >"),
        ("day>1", "holds times such as '2019-12-31'"),
        ("day<'2020'", "holds times"),
        ("day<yesterday", "holds times"),
        ("day<2020-06", "holds times"),
        ("day<3mo", "an age such as 7d"),
        ("day<01.06.2020", "a time such as"),
        ("day<2020-02-30", "a time such as"),
        ("price>$10", "a plain number"),
        ("year<7d", "no ISO 8601 time"),
        ("{'year': 2020}", "not valid JSON"),
        ('{"year": {"$like": 1}}', "$like"),
        ('{"year": {"$number": 1}}', "$gte"),
        ('{"year": {"$number": {"$gt": "1"}}}', "numbers only"),
    ],
)
def test_an_unclear_condition_is_refused(db, condition, cause):
    assert cause in error("search", db, "word", "--where", condition)


def added(tmp_path, **metadata):
    with Index(tmp_path / "x.db") as index:
        index.add_many({"id": id, "text": "word", "metadata": fields} for id, fields in metadata.items())
    return tmp_path / "x.db"


def found(db, *conditions):
    return [hit["id"] for hit in printed("search", db, "word", *(f"--where={c}" for c in conditions))]


@pytest.mark.parametrize(
    ("condition", "remark"),
    [
        ("date=2024-03-15", "No document has a field 'date'. Did you mean 'DATE'?"),
        ("colour!=red", "Their fields: DATE, a, a.b, price, size."),
        ("DATE=15.03.2024", "'DATE' holds values such as '2024-03-15', which never compare with this text"),
        ("price>10", "'price' holds values such as '$12.50', which never compare with a number"),
        ("price=12.50", "such as '$12.50'"),
        ("size>1", "'size' also holds text such as '3 kg'"),
        ("a.b>x", "'a.b' holds values such as 1,"),
        ("DATE>2024-01-01", "also holds text such as '01/03/2024', which is not a time"),
        ("DATE=01/03/2024", ""),
        ("a.b=1", ""),
        ("a!=", ""),
        ("label=spam", ""),
    ],
)
def test_a_condition_that_does_not_fit_is_pointed_out(tmp_path, condition, remark):
    one = {"DATE": "2024-03-15", "price": "$12.50", "size": "3 kg", "a": {"b": 1}}
    db = added(
        tmp_path,
        one=one,
        two={"size": "2", "DATE": "01/03/2024"},
        three={"size": "n/a"},
        gone={"colour": "red"},
    )
    run("delete", db, "gone")
    said = run("search", db, "word", "--where", condition, "--json").stderr
    assert remark in said and bool(remark) == bool(said)


def test_delete_refuses_a_test_that_all_pass_by_mistake(tmp_path):
    db = added(tmp_path, one={"a": {"b": 1}, "day": "2024-03-15"}, two={"a": {"b": 2}, "day": "n/a"})
    for condition in ("a.c!=1", "a.c=", "day!=15.03.2024", "a.b!=one", '{"$or": [{"A.b": {"$nin": [1]}}]}'):
        assert "nothing was deleted" in error("delete", db, "--where", condition)
    assert printed("delete", db, "--where", "a.b!=1") == {"deleted": 1}
    assert found(db, "_id!=x") == ["one"]


def test_times_compare_as_instants_and_a_date_is_its_whole_day(tmp_path):
    db = added(tmp_path, east={"ts": "2027-01-02T18:00+09:00"}, west={"ts": "2027-01-02T05:30-05:00"})
    assert found(db, "ts>=2027-01-02T10:00:00Z") == found(db, "ts>2027-01-02 10:00") == ["west"]
    assert found(db, "ts>2027-01-01", "ts<2027-01-02T10:00") == ["east"]
    for sign, count in {"<": 0, "<=": 2, "=": 2, "!=": 0, ">=": 2, ">": 0}.items():
        assert len(found(db, f"ts{sign}2027-01-02")) == count


@pytest.mark.parametrize(
    "command", [("delete", "--where", "ts<7d"), ("expire", "--older-than", "7d", "--time-field", "ts")]
)
def test_deleting_by_age_and_its_dry_run(tmp_path, command):
    now = datetime.now(UTC)
    db = added(tmp_path, old={"ts": now - timedelta(days=8)}, new={"ts": now - timedelta(days=6)}, none={})
    assert run(command[0], db, *command[1:], "--dry-run").stdout == "Would delete 1 document.\n"
    assert printed("delete", db, "new", "unknown", "--dry-run") == {"deleted": 1, "dry_run": True}
    assert printed("expire", db, "--keep-last", 1, "--dry-run")["deleted"] == 2
    assert printed(command[0], db, *command[1:]) == {"deleted": 1}
    assert found(db, "_id!=x") == ["new", "none"]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be changed")
@pytest.mark.parametrize("zone", ["EAST-14", "WEST+12"])
def test_arrival_goes_by_local_days_and_metadata_by_utc(tmp_path, zone):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            db = added(tmp_path, before={"ts": "2024-03-14T23:00"}, after={"ts": "2024-03-15T01:00"})
            day = datetime.fromisoformat(printed("get", db, "after")["added"]).astimezone().date()
            assert found(db, f"_added={day}", f"_added<={day}") == ["before", "after"]
            assert found(db, f"_added>{day}") == found(db, f"_added<{day}") == []
            assert printed("expire", db, "--older-than", "2024-03-15", "--time-field", "ts") == {"deleted": 1}
    finally:
        time.tzset()


@pytest.mark.parametrize("long", [2**63, 2**64 - 1, -(2**63) - 2, 10**30 + 1])
@pytest.mark.parametrize("shape", ["%s\n%s\n", "%s\n\n%s\n", "[%s, %s]"])
def test_long_integers_keep_their_digits(tmp_path, long, shape):
    db = tmp_path / "x.db"
    rows = [{"id": n, "text": "word", "code": n, "more": [2**63 - 1, 1e30]} for n in (long, long + 1)]
    run("add", db, "-", input=shape % tuple(map(json.dumps, rows)))
    for condition in (f"code={long}", json.dumps({"code": long})):
        (hit,) = printed("search", db, "word", "--where", condition)
        assert (hit["id"], hit["metadata"]) == (str(long), {"code": str(long), "more": [2**63 - 1, 1e30]})
