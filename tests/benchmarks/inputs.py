"""What the benchmarks run on."""

import sys
from pathlib import Path

import numpy as np
import torch
from scipy import sparse

from cognates.core.dictionaries.features import Features
from cognates.precompute.inputs.models.hooks import Hook
from cognates.precompute.inputs.saes import sae_lens_format
from cognates.precompute.inputs.text.corpus import find_corpus

sys.path.append(str(Path(__file__).parents[1]))
from support.passages import sampled_text

PYTHIA, GPT2 = "EleutherAI/pythia-70m-deduped", "openai-community/gpt2"
HOOKS = {PYTHIA: Hook(2, "resid_post"), GPT2: Hook(6, "resid_post")}


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def two_seeds(width, dimension=512):
    """Anisotropic directions, of which 70% have a partner at a cosine between 0.4 and 1, as two seeds' do."""
    rng, spread = np.random.default_rng(width), np.arange(1, dimension + 1, dtype=np.float32) ** -0.25
    a, noise = (unit(rng.standard_normal((width, dimension), np.float32) * spread) for _ in range(2))
    cosine = np.where(rng.random(width) < 0.7, rng.uniform(0.4, 1, width), 0).astype(np.float32)[:, None]
    return a, unit(cosine * a + np.sqrt(1 - cosine**2) * noise)[rng.permutation(width)]


def firing(directions, tokens, active, seed):
    rng = np.random.default_rng(seed)
    density = active / len(directions)
    return Features(directions, sparse.random_array((tokens, len(directions)), density=density, rng=rng, format="csc"))


def save_sae(folder, directions, k=24, centre=None, **metadata):
    """A TopK SAE whose encoder is its decoder."""
    folder.mkdir()
    decoder = torch.from_numpy(directions)
    bias = torch.zeros(decoder.shape[1]) if centre is None else torch.from_numpy(centre)
    tensors = {"W_enc": decoder.T, "W_dec": decoder, "b_enc": torch.zeros(len(decoder)), "b_dec": bias}
    sae_lens_format.write(folder, {"architecture": "topk", "k": k, "metadata": metadata}, tensors)
    return folder


def save_trained(folder, weights, k):
    """Save what `train` returned for Pythia's activations."""
    folder.mkdir()
    tensors = {
        "W_enc": weights.encoder.T,
        "b_enc": weights.encoder_bias,
        "W_dec": weights.decoder,
        "b_dec": weights.bias,
    }
    metadata = {"model_name": PYTHIA, "hook_name": HOOKS[PYTHIA].name, "prepend_bos": False, "context_size": 64}
    sae_lens_format.write(folder, {"architecture": "topk", "k": k, "metadata": metadata}, tensors)
    return folder


def tokens(model, part, count, context):
    texts = [text + "\n" for text in sampled_text(find_corpus("bundled"), part, 0.8, count)]
    return np.concatenate(model.tokenizer(texts).input_ids)[:count].reshape(-1, context)


def stream(model, hook, sequences):
    chunks = np.array_split(sequences, -(-sequences.size // 1024))
    return torch.cat([model.stream(chunk, hook)[:, 1:].flatten(0, 1) for chunk in chunks]).cpu().numpy()
