"""Schemathesis holds the server to its own description. For a long run, set STREAMIDX_FUZZ_EXAMPLES."""

import os
import subprocess
import sys

CONFIGURATION = """
# A schema cannot say all that is refused, such as a min_df above max_df.
checks.positive_data_acceptance.enabled = false

# A query string has no types, so an "invalid" true or [1] arrives as valid text.
[[operations]]
include-method = ["GET", "DELETE"]
checks.negative_data_rejection.enabled = false
"""


def test_generated_requests_get_the_replies_that_are_described(start, tmp_path):
    served = start(token="sesame")
    served.index.add("00 AA aa", id=0, label=0)
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    examples = os.environ.get("STREAMIDX_FUZZ_EXAMPLES")
    options = {
        "--header": "Authorization: Bearer sesame",
        "--seed": "1",
        "--exclude-path": "/follow",  # Its reply never ends.
        "--max-examples": examples or "4",
        "--phases": "examples,coverage,fuzzing,stateful" if examples else "fuzzing",
        "--suppress-health-check": "all",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{served.url}/openapi.json"]
    done = subprocess.run(
        [*command, *(f"{name}={value}" for name, value in options.items())],
        cwd=tmp_path,
        env=os.environ | {"NO_PROXY": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    metrics = served.client.get("/metrics", headers={"Authorization": "Bearer sesame"}).text
    assert 'operation="add",status="200"' in metrics and 'operation="search",status="400"' in metrics
    served.index.verify()
