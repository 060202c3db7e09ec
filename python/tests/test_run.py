"""Jobs on files and iterables, and their keywords."""

import datetime
import itertools
import re
import sqlite3
import sys
import traceback
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import reqflow
from reqflow import run


def echo_of(server, row, **options):
    [record] = run([row], **{"url": server.url} | options)
    return record["json"]


def test_with_an_output_the_job_is_done_at_once(server):
    Path("urls.txt").write_text(f"{server.url}/a\n{server.url}/status/404\n")
    records = run("urls.txt", output="out.jsonl", ordered=True)
    assert len(server.seen) == 2
    assert [(it["line"], it["status"]) for it in records] == [(1, 200), (2, 404)]
    with pytest.raises(reqflow.JobError, match="resume=True"):
        run("urls.txt", output="out.jsonl")


def test_records_come_back_in_the_outputs_format(server):
    [row] = run(server.url + "/a", output=Path("out.csv"), extract={"path": "/path"})
    assert (row["path"], row["status"]) == ("/a", "200")
    assert list(run([server.url + "/a"], output="out.txt")) == [f"200 {server.url}/a"]


def test_without_an_output_an_endless_job_runs_as_it_is_read(server):
    records = run(({"n": n} for n in itertools.count()), url=server.url + "/{{n}}", ordered=True)
    assert [it["json"]["path"] for it in itertools.islice(records, 3)] == ["/0", "/1", "/2"]
    records.close()


def test_a_job_that_is_never_read_warns(server):
    with pytest.warns(RuntimeWarning, match="nothing was sent"):
        run([server.url])
    assert server.seen == []


def test_rows_are_read_on_the_callers_thread_whichever_that_is(server):
    def job(count):
        database = sqlite3.connect(":memory:")
        rows = (f"{server.url}/{n}" for n in range(count) if database.execute("select 1"))
        done = sum(record["ok"] for record in run(rows, quiet=True))
        database.close()
        return done

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(job, [0, 5, 300])) == [0, 5, 300]


def test_an_exception_in_the_rows_comes_after_the_records_before_it(server):
    def broken_rows(count):
        yield from [server.url] * count
        raise KeyError("no more")

    with pytest.raises(KeyError) as raised:
        run(broken_rows(3), output="out.jsonl")
    assert traceback.extract_tb(raised.tb)[-1].name == "broken_rows"
    with pytest.raises(KeyError):
        run(broken_rows(0), output="out.jsonl", overwrite=True)
    assert Path("out.jsonl").read_text().count('"ok":true') == 3


def test_a_dict_is_a_json_template(server):
    row = {"n": 2**70, "text": 'a "b"', "none": None, "list": [1]}
    template = {"n": "{{n}}", "in": ["{{none}}", "<{{text}}>", {"deep": "{{list}}"}], "fixed": 0.5}
    assert echo_of(server, row, json=template)["json"] == {
        "n": 2**70,
        "in": [None, '<a "b">', {"deep": [1]}],
        "fixed": 0.5,
    }
    assert echo_of(server, row, json='{"n": "{{n}}"}')["json"] == {"n": str(2**70)}


def test_a_variable_stays_text(server, monkeypatch):
    monkeypatch.setenv("PIN", "123")
    template = {"pin": "{{env.PIN}}", "n": "{{n}}"}
    assert echo_of(server, {"n": 1}, json=template)["json"] == {"pin": "123", "n": 1}


def test_dicts_tuples_and_paths_stand_for_the_commands_syntax(server):
    Path("body.json").write_text('{"from": "{{a}}"}')
    headers = {"X-A": "{{a}}", "X-N": 7, "X-Empty": "", "Accept": None}
    echo = echo_of(server, {"a": "1&2"}, headers=headers, user=("me", "pw"), data={"k": "{{a}} @"})
    assert echo["headers"].items() >= {("x-a", "1&2"), ("x-n", "7"), ("x-empty", "")}
    assert "accept" not in echo["headers"]
    assert (echo["headers"]["authorization"][:6], echo["body"]) == ("Basic ", "k=1%262%20%40")
    echo = echo_of(server, {"b": 1}, method="put", json=Path("body.json"), set={"a": True})
    assert (echo["method"], echo["json"]) == ("PUT", {"from": "true"})


def test_forms_take_pairs_and_files(server):
    Path("a.txt").write_text("from disk")
    assert echo_of(server, {"n": 1}, data=[("k", "{{n}}"), ("k", 2)])["body"] == "k=1&k=2"
    form = echo_of(server, {"n": 1}, form={"n": "{{n}}", "file": Path("a.txt")})["body"]
    for part in ['name="n"\r\n\r\n1', 'filename="a.txt"', "from disk"]:
        assert part in form


def test_lists_booleans_and_numbers_do_too(server):
    [record] = run(
        [server.url + "/status/404"],
        accept=[200, 404],
        rate=["100/s", "1000/m"],
        limit={"127.0.0.1": 2},
        shard=(0, 1),
        timeout=datetime.timedelta(minutes=1),
        connect_timeout=30.5,
        item_error="/error",
        item_retry=[re.compile("again", re.IGNORECASE)],
        item_retries=1,
        body=False,
        include=True,
        breaker=False,
        resume=False,
        tag="--not-an-option",
        proxy=None,
    )
    assert (record["ok"], record["tag"]) == (True, "--not-an-option")
    assert "headers" in record and "json" not in record


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"per_hots": 1}, TypeError, "per_hots: there is no such keyword; try per_host"),
        ({"resume": "yes"}, TypeError, "resume: expected True or False"),
        ({"retries": True}, TypeError, "retries: expected text or a number"),
        ({"tag": ["a", "b"]}, TypeError, "tag: it takes one value"),
        ({"per_host": 0}, ValueError, "'0' for 'per_host': write a whole number"),
        ({"overwrite": True, "resume": True}, ValueError, "'overwrite=True' .* 'resume=True'"),
        ({"item_retries": 1}, ValueError, "item_retries needs item_retry"),
        ({"key": "a.pem"}, ValueError, "key needs cert"),
        ({"url": "http://127.0.0.1:1/{{nothing}}"}, ValueError, "the input .*nothing"),
    ],
)
def test_errors_name_keywords(server, options, error, message):
    with pytest.raises(error, match=message) as raised:
        run([server.url], output="out.jsonl", **options)
    assert "--" not in str(raised.value)
    assert server.seen == []


def test_rows_that_cannot_be_rows_are_refused_before_any_is_sent(server):
    with pytest.raises(TypeError, match="a dict or a URL for each row, not int"):
        run([server.url, 7], output="out.jsonl")
    with pytest.raises(TypeError, match="many rows, not dict"):
        run({"url": server.url})
    with pytest.raises(reqflow.JobError, match=r"cannot read .*missing\.parquet"):
        run("missing.parquet", output="out.jsonl")
    assert server.seen == []


def test_warnings_and_the_summary_reach_python(server, capsys):
    rows = [{"url": server.url + "/status/404", "extra": 1}]
    with pytest.warns(RuntimeWarning, match="extra") as warned:
        run(rows, output="out.jsonl")
    assert warned[0].filename == __file__
    assert "run it again with retry_failed=True" in capsys.readouterr().err
    run(rows, output="out.jsonl", overwrite=True, quiet=True)
    assert capsys.readouterr() == ("", "")


def test_rows_that_a_budget_leaves_are_a_warning(server):
    with pytest.warns(RuntimeWarning, match="budget.*resume=True"):
        records = run([server.url] * 5, budget=2, output="out.jsonl", quiet=True)
    assert len(list(records)) == 2


def test_a_reply_that_python_cannot_parse_stays_text(server):
    server.replies["/deep"] = "[" * 100_000 + "]" * 100_000
    [record] = run([server.url + "/deep"])
    assert (record["status"], record["json"]) == (200, server.replies["/deep"])


def test_a_notebook_gets_a_progress_bar(server, monkeypatch):
    from IPython import InteractiveShell

    bundles = []

    def publish(data, **_):
        bundles.append(data["text/html"])
        if "&lt;b&gt;" in bundles[-1]:
            server.release.set()

    shell = types.SimpleNamespace(kernel=None)
    monkeypatch.setattr(sys.modules["IPython"], "get_ipython", lambda: shell)
    monkeypatch.setattr(InteractiveShell, "initialized", lambda: True)
    monkeypatch.setattr("IPython.core.display_functions.publish_display_data", publish)
    server.replies["/status/400"] = '{"message": "a <b>"}'
    run([server.url + "/status/400", server.url + "/hold"], output="out.jsonl")
    assert any(html.startswith('<progress value="1" max="2">') for html in bundles)
    assert server.release.is_set() and bundles[-1] == ""


@pytest.mark.parametrize("text", ["@secret.txt", "<secret.txt", "<b>hi</b>", "hi;type=text/x"])
def test_a_forms_text_is_never_taken_for_a_file(server, text):
    Path("secret.txt").write_text("from disk")
    echo = echo_of(server, {}, form={"note": text})
    assert f'name="note"\r\n\r\n{text}\r\n' in echo["body"]
