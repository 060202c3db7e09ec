"""Frames in and out."""

import datetime
import decimal
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from reqflow import JobError, run

either = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


def cells(frame, name):
    return [None if value is pd.NA else value for value in frame[name].to_list()]


def bodies(server):
    return sorted((request["json"] for request in server.seen), key=lambda body: body["n"])


@either
def test_a_frame_comes_back_in_its_order_with_the_records_columns(server, make):
    frame = make({"status": [200, 404, 201] * 20})
    url = server.url + "/status/{{status}}"
    with pytest.warns(RuntimeWarning, match="finds nothing for never"):
        answers = run(frame, url=url, extract={"path": "/path", "never": "/no"}, shuffle=True)
    assert type(answers) is make and list(frame.columns) == ["status"]
    assert list(answers.columns)[:5] == ["status", "path", "never", "ok", "result_status"]
    assert cells(answers, "result_status") == cells(frame, "status")
    assert cells(answers, "path")[::3] == ["/status/200"] * 20
    assert cells(answers, "error")[:3] == [None, "status", None]
    assert cells(answers, "ok")[:3] == [True, False, True]


@either
def test_columns_are_data_so_an_answered_frame_can_go_again(server, make):
    answers = run(make({"url": [server.url], "method": ["DELETE"], "body": ["text"]}))
    assert str(answers["may_have_run"].dtype).lower() == "boolean"
    assert cells(run(answers), "result_ok") == [True]
    assert [(it["method"], it["body"]) for it in server.seen] == [("GET", "")] * 2


def test_pandas_keeps_its_index(server):
    index = pd.MultiIndex.from_tuples([("b", 1), ("a", 2), ("b", 1)], names=["x", "y"])
    frame = pd.DataFrame({"url": [f"{server.url}/{n}" for n in range(3)]}, index=index)
    answers = run(frame)
    pd.testing.assert_frame_equal(answers[["url"]], frame)
    assert [reply["path"] for reply in answers["json"]] == ["/0", "/1", "/2"]
    assert len(answers[answers["ok"]]) == 3


def test_the_values_of_pandas_arrive_as_what_they_are(server):
    frame = pd.DataFrame(
        {
            "n": [1, 2],
            "big": np.array([2**64 - 1, 2**53 + 1], dtype="uint64"),
            "nullable": pd.array([2**53 + 1, None], dtype="Int64"),
            "float": [0.1, np.nan],
            "text": ["007", None],
            "flag": pd.array([True, None], dtype="boolean"),
            "when": pd.to_datetime(["2024-01-02T03:04:05.000000006+01:00", None]),
            "span": pd.to_timedelta(["90s", None]),
            "kind": pd.Categorical(["a", None]),
            "object": [np.array([1, 2]), np.datetime64("2024-01-02")],
        }
    )
    run(frame, url=server.url, method="POST")
    first, second = bodies(server)
    when = "2024-01-02T03:04:05.000000006+01:00"
    assert list(first.values()) == [
        1,
        2**64 - 1,
        2**53 + 1,
        0.1,
        "007",
        True,
        when,
        90,
        "a",
        [1, 2],
    ]
    assert list(second.values()) == [2, 2**53 + 1, *[None] * 7, "2024-01-02"]


def test_the_values_of_polars_arrive_as_what_they_are(server):
    frame = pl.DataFrame(
        {
            "n": [1, 2],
            "big": pl.Series([2**100, None], dtype=pl.Int128),
            "float": [0.1, float("nan")],
            "day": [datetime.date(2024, 1, 2), None],
            "when": [datetime.datetime(2024, 1, 2, 3, 4, 5, tzinfo=datetime.UTC), None],
            "price": [decimal.Decimal("1.25"), None],
            "nested": [{"a": [1]}, None],
        }
    )
    run(frame, url=server.url, json={name: f"{{{{{name}}}}}" for name in frame.columns})
    first, second = bodies(server)
    when = "2024-01-02T03:04:05+00:00"
    assert list(first.values()) == [1, 2**100, 0.1, "2024-01-02", when, 1.25, {"a": [1]}]
    assert list(second.values()) == [2, *[None] * 6]


@either
def test_answers_keep_their_types(server, make):
    columns = {
        "whole": [2**53 + 1, None],
        "real": [1, 0.5],
        "text": ["007", "null"],
        "huge": [2**70, 1],
        "mixed": [1, "1"],
        "nested": [{"a": [1]}, None],
        "broken": ["\ud83d", "é"],
    }
    for row in range(2):
        server.replies[f"/{row}"] = json.dumps({name: it[row] for name, it in columns.items()})
    extract = {name: f"/{name}" for name in columns}
    answers = run(make({"n": [0, 1]}), url=server.url + "/{{n}}", extract=extract)
    for name, values in columns.items():
        got = cells(answers, name)
        if make is pl.DataFrame and name in ("huge", "mixed", "nested", "broken"):
            got = [cell and json.loads(cell) for cell in got]
        assert got == values, name


@either
def test_a_frame_resumes_and_rows_with_no_record_are_missing(server, make):
    frame = make({"n": [0, 1, 2]})
    options = {"url": server.url, "json": {"n": "{{n}}"}, "extract": {"echo": "/json/n"}}
    options |= {"output": "out.jsonl", "resume": True}
    assert cells(run(frame, take=2, **options), "echo") == [0, 1, None]
    assert cells(run(frame, **options), "echo") == [0, 1, 2]
    assert len(server.seen) == 3


@either
def test_rows_with_ids_get_their_own_answers_after_they_move(server, make):
    options = {"url": server.url + "/{{sku}}", "id": "{{sku}}", "extract": {"path": "/path"}}
    options |= {"output": "out.jsonl", "resume": True}
    run(make({"sku": ["a", "b", "c", "a"]}), **options)
    answers = run(make({"sku": ["d", "c", None, "a", "c"]}), **options)
    assert cells(answers, "path") == ["/d", "/c", None, "/a", "/c"]
    assert cells(answers, "error") == [None, None, "invalid_request", None, None]
    assert server.paths() == ["/a", "/b", "/c", "/d"]


@either
def test_a_row_is_repeated_for_each_of_its_items(server, make):
    server.replies["/a"] = '{"items": [1, 2], "more": true, "cursor": "x"}'
    server.replies["/a?after=x"] = '{"items": [3], "more": false, "cursor": "y"}'
    server.replies["/b"] = '{"items": [], "more": false}'
    pages = {"next": {"after": "/cursor"}, "items": "/items", "while_": "/more"}
    answers = run(make({"list": ["b", "a"]}), url=server.url + "/{{list}}", **pages)
    assert cells(answers, "list") == ["b", "a", "a", "a"]
    assert cells(answers, "json") == [None, 1, 2, 3]


@either
def test_a_frame_that_has_changed_gets_no_stale_answers(server, make):
    options = {"url": server.url + "/{{n}}", "output": "out.jsonl", "resume": True}
    run(make({"n": [1, 2]}), **options)
    for changed in [[2, 1], [1]]:
        with pytest.raises(JobError):
            run(make({"n": changed}), **options)


@either
def test_an_empty_frame_gets_the_columns_too(make):
    answers = run(make({"url": []}), extract={"answer": "/a"}, quiet=True)
    assert (len(answers), list(answers.columns)[:3]) == (0, ["url", "answer", "ok"])


@either
def test_a_dry_run_shows_each_rows_request(server, make):
    requests = run(make({"n": ["a b"]}), url=server.url + "/{{n}}", dry_run=True)
    assert (cells(requests, "url"), server.seen) == ([server.url + "/a%20b"], [])


@either
def test_a_frame_that_cannot_work_is_refused_before_anything_is_sent(server, make):
    with pytest.raises(TypeError, match=r"blob: JSON cannot hold a bytes.*`drop`"):
        run(make({"url": [server.url] * 2, "blob": [None, b"x"]}))
    with pytest.raises(ValueError, match=r"the frame .*nothing"):
        run(make({"n": [1]}), url=server.url + "/{{nothing}}", dry_run=True)
    with pytest.raises(ValueError, match="must be jsonl"):
        run(make({"url": [server.url]}), output="out.csv")
    assert server.seen == []


@pytest.mark.parametrize(
    ("frame", "sent"),
    [
        (pd.DataFrame({"x": [0.1, None]}, dtype="float32"), [0.1, None]),
        (pd.DataFrame({"x": [0.1, None]}, dtype="Float32"), [0.1, None]),
        (pd.DataFrame({"x": [np.float32(0.1), np.array([0.1], "f4")]}), [0.1, [0.1]]),
        (pl.DataFrame({"x": [0.1, None, np.nan]}, {"x": pl.Float32}), [0.1, None, None]),
        (pl.DataFrame({"x": [[0.1], None]}, {"x": pl.List(pl.Float32)}), [[0.1], None]),
        (pl.DataFrame({"x": [[0.1]]}, {"x": pl.Array(pl.Float32, 1)}), [[0.1]]),
    ],
)
def test_a_narrow_float_gains_no_digits(server, frame, sent):
    run(frame, url=server.url, json={"x": "{{x}}"}, concurrency=1, quiet=True)
    assert [request["json"]["x"] for request in server.seen] == sent
