"""Speed beside a peer, in one run on one input, with a check that the answers agree: `make bench`.

Name some of the parts to run only those.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path

PARTS = (
    "release",
    "training",
    "interventions",
    "large_models",
    "steering",
    "attribution",
    "matching",
    "verdicts",
    "estimate_speed",
    "estimate_agreement",
    "arrays",
    "ground_truth",
    "scaling",
    "steadiness",
    "pages",
)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"There is no benchmark {min(unknown)}. Choose among: {', '.join(PARTS)}.")
    print(f"{platform.machine()}, {os.cpu_count()} cores", flush=True)
    # Each in a process of its own, for its peak memory. Huge pages are for the peers too, as the commands use them.
    given = {"THP_MEM_ALLOC_ENABLE": "1", "PYTHONUNBUFFERED": "1", "STREAMLIT_LOGGER_LEVEL": "error"}
    for part in sys.argv[1:] or PARTS:
        script = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import {part}; {part}.main()"
        subprocess.run([sys.executable, "-P", "-c", script], check=True, env=given | os.environ)
