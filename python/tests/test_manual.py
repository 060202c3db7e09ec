"""The Python examples of the manual and the README, against the loopback server."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["docs/python.md", "README.md"])
def test_the_examples_run(server, monkeypatch, page):
    monkeypatch.setenv("API_KEY", "not-a-real-key")
    server.replies["/v1/chat"] = json.dumps({"choices": [{"message": {"content": "Orange"}}]})
    server.replies["/issues"] = '[{"number": 1}]'
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    names = {}
    for example in examples:
        local = example.replace("https://api.example", server.url)
        assert "https://" not in local or "Mock()" in local
        exec(compile(local, page, "exec"), names)
    assert set(names["answers"]["answer"]) == {"Orange"}
