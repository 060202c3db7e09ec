#!/usr/bin/env python3
"""Checks whole jobs of the command against real servers, undisturbed and through 20 kills."""

import argparse
import filecmp
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from rig import Rig, Run, expect, free_port, serving

HERE = Path(__file__).resolve().parent
TARGET = HERE.parents[1] / "target"
KILLS = 20
ROWS = 100_000
PAGE = 100
FILES = 1000
CALLS = 2000


def datasette() -> Path:
    venv = TARGET / "servers-venv"
    if not (venv / "bin/datasette").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", "datasette"], check=True)
    return venv / "bin/datasette"


def nginx() -> str:
    if not shutil.which("nginx"):
        expect(shutil.which("apt-get"), "install nginx, with its WebDAV module")
        sudo = ["sudo"] if os.geteuid() else []
        subprocess.run([*sudo, "apt-get", "install", "--yes", "nginx"], check=True)
    return "nginx"


def pages(rig: Rig) -> None:
    """Exports a table from Datasette, by its Link header and by its cursor."""
    rows = [{"id": id, "name": f'row "{id}",\né'} for id in range(1, ROWS + 1)]
    with closing(sqlite3.connect(rig.folder / "data.db")) as database, database:
        database.execute("create table items (id integer primary key, name text)")
        database.executemany("insert into items values (:id, :name)", rows)
    port = free_port()
    url = f"http://127.0.0.1:{port}/data/items.json?_shape=objects&_size={PAGE}&_nocount=1"
    url += "&_nofacet=1&_nosuggest=1"

    with serving([datasette(), rig.folder / "data.db", "--port", str(port)], port, rig.log):
        for name, next in [("link", "link"), ("cursor", "_next=/next")]:
            run = rig.run(f"{name}.jsonl", [url, "--next", next, "--items", "/rows"], ROWS // PAGE)
            items = [record.get("json") for record in run.records]
            expect(items == rows, f"by {name}, the {len(items)} items are not the table's rows")
            print(f"  by {name}: {len(items)} rows in order, from {len(run.requests)} requests")


def files(rig: Rig) -> None:
    """Uploads a folder to nginx's WebDAV, downloads it, changes three files, and updates."""
    source, store, saved = (rig.folder / name for name in ["source", "store", "saved"])
    source.mkdir()
    store.mkdir()
    chance = random.Random(1)
    names = [f"file {number} é.bin" for number in range(FILES)]
    for number, name in enumerate(names):
        size = 6_000_000 if number % 50 == 1 else chance.choice([0, 100, 20_000, 300_000])
        (source / name).write_bytes(chance.randbytes(size))
    changed = [names[1], names[FILES // 2], names[-1]]
    (rig.folder / "all.csv").write_text("\n".join(["name", *names]))
    (rig.folder / "changed.csv").write_text("\n".join(["name", *changed]))
    port = free_port()
    config = (HERE / "nginx.conf.in").read_text().format(port=port)
    (rig.folder / "nginx.conf").write_text(config)
    # The rate keeps a fast build from finishing between two looks at the log.
    address = ["--url", f"http://127.0.0.1:{port}/{{{{name}}}}", "-c", "8", "--rate", "200/s"]
    upload = [*address, "-T", "source/{{name}}"]
    download = ["all.csv", *address, "--save", "saved", "-O"]

    def check(what: str, run: Run, copy: Path) -> Counter[str]:
        lines = sorted(record["line"] for record in run.records if record["ok"])
        expect(lines == list(range(2, FILES + 2)), f"{what}: not one success for each row")
        strays = set(os.listdir(copy)) ^ set(names)
        expect(not strays, f"{what}: files are missing or left over: {strays}")
        _, differing, unread = filecmp.cmpfiles(source, copy, names, shallow=False)
        filecmp.clear_cache()
        expect(not differing + unread, f"{what}: files differ: {differing + unread}")
        statuses = Counter(request.split()[0] for request in run.requests)
        print(f"  {what}: {FILES} files are right; nginx answered {dict(statuses)}")
        return statuses

    with serving([nginx(), "-p", rig.folder, "-c", "nginx.conf"], port, rig.log):
        check("upload", rig.run("up.jsonl", ["all.csv", *upload], FILES), store)

        # nginx's validators tell versions apart only once their second has passed.
        time.sleep(2)
        statuses = check("download", rig.run("down.jsonl", download, FILES), saved)
        expect(bool(statuses["206"]) == bool(rig.kills), "a kill, and only that, is continued")

        for name in changed:
            size = max((source / name).stat().st_size, 1)
            (source / name).write_bytes(chance.randbytes(size))
        Rig(rig.reqflow, rig.folder, 0).run("changed.jsonl", ["changed.csv", *upload], 3)
        time.sleep(2)
        run = rig.run("down.jsonl", [*download, "--update"], FILES)
        check("update", run, saved)
        sent = [request.split() for request in run.requests]
        fetched = {unquote(path[1:]) for status, _, path in sent if status != "304"}
        expect(fetched == set(changed), f"the update fetched {fetched}")
        print(f"  update: fetched exactly {sorted(fetched)}")


def calls(rig: Rig) -> None:
    """Makes paid calls, none of which may go twice."""
    prompts = [f"prompt {number}" for number in range(CALLS)]
    (rig.folder / "prompts.csv").write_text("\n".join(["prompt", *prompts]))
    port = free_port()
    job = ["prompts.csv", "--url", f"http://127.0.0.1:{port}/", "-c", "8"]
    job += ["--json", '{"prompt": "{{prompt}}"}', "--extract", "answer=/choices/0/text"]
    job += ["--cost-from", "/usage/total_tokens", "--budget", "1000000"]

    with serving([sys.executable, HERE / "paid_api.py", str(port)], port, rig.log):
        run = rig.run("answers.jsonl", job, CALLS, failures=True)

    made = Counter(run.requests)
    expect(max(made.values()) == 1, f"calls went twice: {made.most_common(5)}")
    records = sorted(run.records, key=lambda record: record["line"])
    expect([r["line"] for r in records] == list(range(2, CALLS + 2)), "not one record for each row")
    for prompt, record in zip(prompts, records, strict=True):
        if record["ok"]:
            got = (record["fields"]["answer"], record["cost"], made[prompt])
            expect(got == (prompt.upper(), len(prompt), 1), f"a wrong answer: {record}")
        else:
            expect(record["error"]["kind"] == "interrupted", f"a row failed: {record}")
    interrupted = sum(not record["ok"] for record in records)
    print(f"  {len(made)} calls, each once; {CALLS} records, {interrupted} of them interrupted")


def main() -> None:
    jobs = {job.__name__: job for job in [pages, files, calls]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reqflow", type=Path, help="the command, as in target/debug/reqflow")
    parser.add_argument("--only", choices=jobs, help="runs one of the jobs")
    options = parser.parse_args()
    os.environ["PATH"] += ":/usr/sbin"
    os.environ["PYTHONUNBUFFERED"] = "1"
    os.environ["no_proxy"] = "127.0.0.1"

    for name in [options.only] if options.only else jobs:
        for kills in [0, KILLS]:
            folder = Path(tempfile.mkdtemp(prefix="reqflow-servers-"))
            print(f"{name}, with {kills} kills of each job, in {folder}", flush=True)
            jobs[name](Rig(options.reqflow.resolve(), folder, kills))
            # Only now, so that a failure leaves its evidence.
            shutil.rmtree(folder)
    print("All is well.")


if __name__ == "__main__":
    main()
