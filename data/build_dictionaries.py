"""Train the demo's dictionaries in float32, and write them to `dictionaries/`.

    python data/build_dictionaries.py FOLDER [FAMILY...]

FOLDER takes the work, which resumes. `dictionaries/labels.csv` describes the features of one training,
so it must be written again after another.
"""

import sys
from pathlib import Path
from unittest import mock

import torch

from cognates import data
from cognates.precompute.engine import runner
from cognates.precompute.engine.job import in_order
from cognates.precompute.jobs.dictionaries.bundled import bundle
from cognates.precompute.jobs.dictionaries.catalogue import Catalogue
from cognates.precompute.jobs.dictionaries.train import Train
from cognates.precompute.jobs.plan import plan
from cognates.precompute.store.study_file import read_study

FAMILIES = {
    "demo": ("topk", "block1", "pythia", "names", "boroughs", "topics"),
    "smollm2": ("smollm2",),
}  # by study file


def build(file: str, families: set[str], folder: Path) -> None:
    study = read_study(data.STUDIES / f"{file}.toml", dtype="float32")
    named: dict[str, tuple[str, Train]] = {}  # by key, since two names can share their weights
    for job in plan(study, Path()):
        if isinstance(job, Catalogue) and job.family in families and isinstance(job.weights, Train):
            named.setdefault(job.weights.key, (job.name, job.weights))
    if failures := runner.run(study, in_order(job for _, job in named.values()), folder).failures:
        raise failures[0]
    for name, job in named.values():
        bundle(job, folder / job.folder, data.DICTIONARIES / name)


if __name__ == "__main__":
    with mock.patch.object(torch.cpu, "_is_avx512_bf16_supported", return_value=False):
        for study_file, families in FAMILIES.items():
            if chosen := set(families) & set(sys.argv[2:] or families):
                build(study_file, chosen, Path(sys.argv[1], study_file))
