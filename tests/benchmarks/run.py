"""Speed beside a peer, in one run on one input, with a check that the answers agree: `make bench`."""

import contextlib
import io
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from sae_lens import TopKTrainingSAE, TopKTrainingSAEConfig
from sae_lens.config import SAETrainerConfig
from sae_lens.training.sae_trainer import SAETrainer

from cognates.core.encoding import measure_fit
from cognates.core.training.trainer import Recipe, batches, centre_and_scale, sample_rows, train
from cognates.precompute import load_sae
from cognates.precompute.sources import passages, sae_lens_format
from cognates.precompute.sources.corpus import find_corpus
from cognates.precompute.sources.hooks import Hook
from cognates.precompute.sources.language_model import load_model
from cognates.precompute.sources.models import find_model

HOOK, CONTEXT = Hook(2, "resid_post"), 64


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def verdict(met):
    return "met" if met else "MISSED"


def interventions(model, tokens):
    """8 a token, as a study makes. The fast side's time includes its clean pass."""
    rng, count, compared = np.random.default_rng(0), 8 * tokens.size, 128
    sequences, positions = rng.integers(0, len(tokens), count), rng.integers(1, CONTEXT, count)
    deltas = torch.tensor(rng.normal(0, 0.15, (count, model.source.dimension))).float()

    def states(site, n):
        return site.run(tokens).nudged(sequences[:n], positions[:n], deltas[:n])

    fast, plain = model.site(HOOK, CONTEXT), model.plain_site(HOOK)
    fast.effect(deltas[:1], True)  # the Cholesky factor is made once for a model
    ours, fast_seconds = timed(lambda: fast.effect(states(fast, count), True))
    theirs, plain_seconds = timed(lambda: plain.effect(states(plain, compared), True))
    at = sequences[:compared], positions[:compared]
    sizes = [
        (found[:compared] - site.effect(site.run(tokens).clean(*at), True)).norm(dim=1)
        for found, site in ((ours, fast), (theirs, plain))
    ]
    rates = count / fast_seconds, compared / plain_seconds
    print(f"\nInterventions on Pythia-70m after block 2, context {CONTEXT}")
    print(f"  Cognates                          {rates[0]:8.0f} a second")
    print(f"  hooks, 32 a batch, full logits    {rates[1]:8.1f} a second")
    print(f"  ratio {rates[0] / rates[1]:.0f}, target 50: {verdict(rates[0] >= 50 * rates[1])}")
    print(f"  the effects' sizes differ by {(sizes[0] - sizes[1]).norm() / sizes[1].norm():.1e} of themselves")


def with_sae_lens(rows, recipe, folder):
    """Its own trainer, on the same batches, scaling, schedule and AuxK settings."""
    centre, scale = centre_and_scale(sample_rows(rows, 0, "cpu"))
    torch.manual_seed(0)
    sae = TopKTrainingSAE(
        TopKTrainingSAEConfig(
            d_in=rows.shape[1], d_sae=recipe.width, k=recipe.k, aux_loss_coefficient=recipe.aux_weight
        )
    )
    sae.b_dec.data = centre / scale
    config = SAETrainerConfig(
        total_training_samples=recipe.steps * recipe.batch,
        train_batch_size_samples=recipe.batch,
        lr=recipe.learning_rate,
        lr_end=0.0,
        lr_decay_steps=recipe.steps // 5,
        dead_feature_window=recipe.dead_after,
    )
    with contextlib.redirect_stderr(io.StringIO()):
        SAETrainer(config, sae, (x / scale for x in batches(rows, recipe.batch, 0, "cpu"))).fit()
    sae.fold_activation_norm_scaling_factor(1 / scale)
    sae.save_inference_model(folder)


def with_cognates(rows, recipe, folder):
    found = train(rows, recipe, 0)
    tensors = {"W_enc": found.encoder.T, "b_enc": found.encoder_bias, "W_dec": found.decoder, "b_dec": found.bias}
    sae_lens_format.write(folder, {"architecture": "topk", "k": recipe.k, "metadata": {}}, tensors)


def training(rows, held_out):
    recipe = Recipe("topk", width=2048, k=24, steps=1000, batch=1024, learning_rate=2e-3)
    print(f"\nTraining TopK with AuxK: width {recipe.width}, k {recipe.k}, {recipe.steps} steps of {recipe.batch}")
    seconds, explained = [], []
    for name, trainer in (("Cognates", with_cognates), ("sae-lens", with_sae_lens)):
        with tempfile.TemporaryDirectory() as folder:
            seconds.append(timed(trainer, rows, recipe, Path(folder))[1])
            fit = measure_fit(load_sae(folder), held_out)
        explained.append(np.array([fit.explained_variance, fit.explained_variance_inliers]))
        print(
            f"  {name}  {seconds[-1]:6.1f} s, explained variance {explained[-1][0]:.3f} "
            f"({explained[-1][1]:.3f} without outliers)"
        )
    gap = explained[0] - explained[1]
    print(f"  ratio {seconds[1] / seconds[0]:.1f}, target 3: {verdict(seconds[1] >= 3 * seconds[0])}")
    print(
        f"  explained variance {gap[0]:+.3f} ({gap[1]:+.3f}), target within 0.01: {verdict(np.abs(gap).max() <= 0.01)}"
    )


def ladder_memory():
    """In a process of its own, so that its peak is this step's alone."""
    script = """
import resource, time, numpy as np, torch
from cognates.core.atomicity.baselines import random_directions
from cognates.core.atomicity.stability import stability
from cognates.core.atomicity.trees import edges
a, b = (random_directions(width, 384, np.random.default_rng(width)) for width in (32_768, 65_536))
started = time.perf_counter()
stability(a, [b]), edges(a, b)
seconds, started = time.perf_counter() - started, time.perf_counter()
for block in torch.from_numpy(a.directions).split(256):
    block @ torch.from_numpy(b.directions).T
print(seconds, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"""
    seconds, product, peak = map(float, subprocess.check_output([sys.executable, "-c", script]).split())
    peak *= 1e-9 if sys.platform == "darwin" else 1024e-9
    print("\nStability and the split tree: 32,768 against 65,536 directions of 384")
    print(f"  {seconds:.0f} s, {seconds / product:.1f} times one bare product of the two")
    print(f"  peak memory {peak:.2f} GB, where that product held whole is 8.6; target under 2: {verdict(peak < 2)}")


def main():
    print(f"{platform.machine()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    ladder_memory()  # first: a child process starts from its parent's peak
    model, corpus = load_model(find_model("EleutherAI/pythia-70m-deduped"), "cpu"), find_corpus("bundled")

    def tokens(part, count):
        texts = [text + "\n" for text in passages.sample(corpus, part, 0.8, count)]
        return np.concatenate(model.tokenizer(texts).input_ids)[:count].reshape(-1, CONTEXT)

    def rows(part, count):
        chunks = np.split(tokens(part, count), count // 1024)
        return torch.cat([model.stream(chunk, HOOK)[:, 1:].flatten(0, 1) for chunk in chunks]).numpy()

    interventions(model, tokens(passages.MAIN, 2048))
    training(rows(passages.TRAIN, 131_072), rows(passages.HELDOUT, 16_384))


if __name__ == "__main__":
    main()
