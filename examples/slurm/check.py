"""check.py ROWS SLOTS QUOTA SECONDS: compares results.jsonl with the server's arrivals.txt."""

import json
import sys
from bisect import bisect_left
from collections import Counter
from pathlib import Path

# The server reads its clock a little after each send, and later still on a busy machine.
JITTER = 0.25

rows, slots, quota, seconds = map(int, sys.argv[1:])
records = [json.loads(line) for line in Path("results.jsonl").read_text().splitlines()]
arrivals = [line.split() for line in Path("arrivals.txt").read_text().splitlines()]

times = sorted(float(time) for time, _ in arrivals)
peak = max(bisect_left(times, time + seconds - JITTER) - n for n, time in enumerate(times))
posts = Counter(int(id) for _, id in arrivals)
answered = [record for record in records if record["ok"]]
errors = [record["error"] for record in records if not record["ok"]]

checks = {
    f"each of the {rows} rows has exactly one record": (
        sorted(record["line"] for record in records) == list(range(1, rows + 1))
    ),
    f"the server saw {len(arrivals)} POSTs, and none twice": max(posts.values()) == 1,
    f"{len(answered)} rows have their own reply": all(
        record["json"]["id"] == record["line"] for record in answered
    ),
    f"the other {len(errors)} are marked as interrupted, and {slots} could be in flight": (
        len(errors) <= slots
        and all(error["kind"] == "interrupted" and error["may_have_run"] for error in errors)
    ),
    # The lower bound shows that the shards ran side by side.
    f"the busiest {seconds - JITTER} s had {peak} POSTs, under a rate of {quota}/{seconds}s": (
        quota / 2 < peak <= quota
    ),
}
for claim, holds in checks.items():
    print("ok:" if holds else "NOT TRUE:", claim)
sys.exit(not all(checks.values()))
