"""With --scheduler, the commands print what they do for a single index."""

import pytest
from click.testing import CliRunner

from streamidx.cli import main
from tests.cli.running import error, printed


@pytest.fixture
def both(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(verb, *arguments, input=None, creates=False):
        on_cluster = ["sharded", "--scheduler", client.scheduler.address, *["--shards", "3"] * creates]
        single, sharded = (
            CliRunner().invoke(main, [verb, *db, *arguments], input, catch_exceptions=False)
            for db in (["single.db"], on_cluster)
        )
        assert (sharded.exit_code, sharded.stdout) == (single.exit_code, single.stdout)
        assert sorted(sharded.stderr.splitlines()) == sorted(single.stderr.splitlines())
        return sharded

    return run


def test_every_command_agrees_with_a_single_index(both, client, tmp_path):
    (tmp_path / "a.csv").write_text(
        "id,text,year\n1,My dog ate my homework,1\n2,My cat ate,2\n3,The homework,3\n"
    )
    assert "3 added" in both("add", "a.csv", creates=True).stdout
    assert "My dog" in both("search", "dog homework", "--where", "year<3").stdout
    assert "'yaer'" in both("search", "dog", "--where", "yaer=1").stderr
    assert "My cat" in both("similar", "1").stdout
    assert "My cat" in both("match", "a.csv", "--csv").stdout
    assert "dog" in both("keywords", "1").stdout
    assert "homework" in both("explain", "homework", "3").stdout
    assert both("get", "9").exit_code == 1
    assert "1 document" in both("delete", "2").stdout
    address = client.scheduler.address
    assert printed("get", "sharded", "3", "--scheduler", address)["metadata"] == {"year": 3}
    assert (
        printed("stats", "sharded", "--scheduler", address).items() >= {"documents": 2, "shards": 3}.items()
    )


def test_no_row_overwrites_one_from_another_file(both, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n1,first\n2,same\n")
    (tmp_path / "b.csv").write_text("id,text\n2,same\n1,second\n")
    refused = both("add", "a.csv", "b.csv", creates=True)
    assert refused.exit_code == 1 and 'b.csv, line 3: the id "1" came from a.csv' in refused.stderr
    assert "1 replaced" in both("add", "b.csv", "--replace").stdout


def test_a_file_without_ids_can_be_added_again(both, tmp_path):
    file = tmp_path / "rows.jsonl"
    file.write_text('"tie"\n"tie"\n"old a"\n"old b"\n"old c"\n"old d"\n')
    both("add", "rows.jsonl", creates=True)
    file.write_text('"new tie"\n"tie"\n"tie"\n')
    assert "no longer has 4 rows" in both("add", "rows.jsonl", "--prune").stderr
    assert "new tie" in both("search", "tie old").stdout
    assert "1 added" in both("add", "-", input='{"text": "piped"}\n{bad\n').stdout


def test_mistakes_get_one_clear_line(client, folder):
    assert "number of shards" in error("add", folder, "-", "--scheduler", client.scheduler.address, input="x")
    assert "--shards needs --scheduler" in error("add", folder, "-", "--shards", 2, input="x")
    assert "no Dask scheduler at" in error("stats", folder, "--scheduler", "nonsense://127.0.0.1:1")
    assert "single index" in error(
        "add", folder, "-", "--skip-duplicates", 1, "--scheduler", client.scheduler.address
    )
    assert not folder.exists()
