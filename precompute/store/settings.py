"""The settings of a study, as docs/reference.md describes them."""

import difflib
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr, field_validator, model_validator

from cognates.core.matching.matchers import MATCHERS
from cognates.core.matching.transport import Marginals
from cognates.core.statistics.bootstrap import RESAMPLES
from cognates.core.swaps.verdicts import BEST, CONTROL_PASS_RATE
from cognates.core.training.recipe import Architecture, Recipe
from cognates.precompute.inputs.files.decoding import codec_name
from cognates.precompute.inputs.text.corpus import BUNDLED
from cognates.precompute.inputs.text.passages import TRAIN_SHARE

Count = Annotated[int, Field(ge=1, strict=True)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Seed = Annotated[int, Field(ge=0, lt=2**63, strict=True)]
Name = Annotated[str, Field(min_length=1)]


def _suggestion(word: object, known: list[str]) -> str:
    close = difflib.get_close_matches(str(word).lower(), known, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Use one of: {', '.join(known)}."


UNNAMED = "dictionaries"  # a block of checkpoints without a name is not taken to be the seeds of one recipe


class Section(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no key '{key}'. {_suggestion(key, list(cls.model_fields))}")
        return given


class TextSettings(Section):
    corpus: Name = "bundled"
    column: Name | None = None  # of a table; found by itself where it can be
    encoding: Annotated[str, AfterValidator(codec_name)] | None = None  # of the user's files; detected by default
    context: Annotated[int, Field(ge=4, strict=True)] | None = None  # 128, or less if an SAE was trained on less
    tokens: Count = 131_072  # in each of the main and held-out shards


class ActivationSettings(Section):
    """Activations that every family reads, in place of a model and a text."""

    file: Name  # or a folder of shards
    items: Name | None = None
    rows: Count = 1 << 20  # to judge on, at most


class Training(Section):
    """What families and ladders share."""

    model: Name | None = None
    revision: Name | None = None
    hook: Name | None = None
    prepend_bos: bool | None = None
    tokens: Count | None = None  # instead of text.tokens
    train_tokens: Count = 400_000
    stream: bool = False  # train on activations straight from the model, and cache none
    steps: Count = 2000
    batch: Count = 1024
    learning_rate: Annotated[Amount, Field(gt=0)] = 2e-3
    warmup: Annotated[int, Field(ge=0, strict=True)] = 0
    schedule: Literal["linear", "cosine"] = "linear"

    def recipe(self, architecture: Architecture, width: int, k: int, sparsity: float = 1.0) -> Recipe:
        return Recipe(
            architecture, width, k, self.steps, self.batch, self.learning_rate, self.warmup, self.schedule, sparsity
        )


class Dictionaries(Training):
    """One family: checkpoints to load, or seeds to train."""

    name: Name = UNNAMED
    paths: list[Name] | None = Field(default=None, min_length=1)
    names: dict[str, Name] = {}  # for some of the paths, in place of their own
    seeds: list[Seed] = Field(default=[0, 1, 2], min_length=1)
    architecture: Architecture = "topk"
    width: Count = 2048
    k: Count = 24
    sparsity: Amount = 1.0

    @field_validator("architecture", mode="before")
    @classmethod
    def _known_architecture(cls, given: object) -> object:
        if given not in get_args(Architecture):
            raise ValueError(f"there is no '{given}'. {_suggestion(given, list(get_args(Architecture)))}")
        return given

    def check(self, has_activations: bool) -> None:
        """Check what is known only once the defaults are filled in."""
        if unknown := self.names.keys() - set(self.paths or ()):
            raise ValueError(f"'{self.name}' has a name for {min(unknown)}, which is none of its paths. Correct that.")
        if self.paths is not None:
            return
        if not has_activations and (self.model is None or self.hook is None):
            raise ValueError(f"'{self.name}' needs a model and a hook to train on, or paths to load.")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError(f"'{self.name}' repeats a seed. List each once.")
        if self.k > self.width and self.architecture in ("topk", "batchtopk", "matryoshka"):
            raise ValueError(f"'{self.name}' has k = {self.k}, over its width of {self.width}. Lower k.")


class Ladder(Training):
    """TopK dictionaries of growing width: on a language model, or on text embeddings."""

    name: Name
    widths: list[Count] = Field(min_length=1)
    k: list[Count]  # one for each width
    seed: Seed = 0
    embedder: Name | None = None  # a sentence-transformers model, or the model to ask an endpoint for
    endpoint: Name | None = None
    dimension: Count | None = None  # of an endpoint's embeddings
    batch_size: Count | None = None  # texts in one request to an endpoint
    prefix: str | None = None
    embeddings: Name | None = None  # a .npy or Parquet file
    corpus: Name | None = None  # instead of text.corpus
    train_texts: Count = 100_000
    texts: Count = 10_000  # to evaluate on
    compared_width: Count | None = None
    data_splits: list[Literal["topic", "random"]] = []
    topic_field: Name = "topic"
    against: Name | None = None  # another ladder of embeddings
    hierarchies: list[Name] | None = None  # to probe it for, in place of the [[hierarchies]] that name no ladder
    kept_out: list[Name] = []  # more hierarchies whose texts stay out of training, so that they can be probed later

    def recipes(self) -> list[Recipe]:
        return [self.recipe("topk", width, k) for width, k in zip(self.widths, self.k, strict=True)]

    @model_validator(mode="after")
    def _usable(self) -> Self:
        compared = bool(self.data_splits or self.against)
        of_texts = ("endpoint", "dimension", "prefix", "corpus", "data_splits", "against", "kept_out")
        for_texts = [name for name in of_texts if getattr(self, name)]  # a manifest spells out every default
        sources = [self.model, self.embedder, self.embeddings]
        rules = {
            "needs exactly one of model, embedder and embeddings": sources.count(None) == 2,
            "reads no language model, so it cannot stream": self.model or not self.stream,
            "needs a hook": self.hook or not self.model,
            f"reads a language model, so it takes no {', '.join(sorted(for_texts))}": not (self.model and for_texts),
            "needs the endpoint's model as embedder, and its dimension": not self.endpoint
            or (self.embedder and self.dimension),
            "has no endpoint, so it takes no batch_size (training's is batch)": self.endpoint or not self.batch_size,
            "needs its widths in growing order": self.widths == sorted(set(self.widths)),
            "needs one k for each width, and none over its width": len(self.k) == len(self.widths)
            and all(k <= width for k, width in zip(self.k, self.widths, strict=True)),
            "needs a compared_width among its widths, below the largest": not compared
            or self.compared_width in self.widths[:-1],
            "lists a data split twice": len(set(self.data_splits)) == len(self.data_splits),
        }
        if broken := [rule for rule, kept in rules.items() if not kept]:
            raise ValueError(f"'{self.name}' {broken[0]}. Correct that.")
        return self


class Simulations(Section):
    examples: Annotated[int, Field(ge=1024, strict=True)] = 1_000_000


class Hierarchies(Section):
    source: Name  # a file, or the name of a bundled one
    ladder: Name | None = None  # the one ladder or family to probe


TOP_FEATURES, MOST_FEATURES = 5, 100  # of a task


class Attribution(Section):
    prompts: Name  # a table, or the name of a bundled task
    dictionaries: list[Name] | None = Field(default=None, min_length=1)  # by default, all on a language model
    top: Annotated[Count, Field(le=MOST_FEATURES)] = TOP_FEATURES
    features: list[Seed] | None = Field(default=None, min_length=1)  # of the first dictionary, in place of its top

    @field_validator("features")
    @classmethod
    def _few(cls, given: list[int] | None) -> list[int] | None:
        if len(given or ()) > MOST_FEATURES:
            raise ValueError(f"a task takes at most {MOST_FEATURES} features. Give fewer.")
        return given


class LabellingSettings(Section):
    model: Name  # an instruction model, or the model to ask the endpoint for
    endpoint: Name | None = None
    dictionaries: list[Name] | None = None
    features: Count = 50  # of each, by mass


class ImportedLabels(Section):
    dictionary: Name
    file: Name  # a table, Neuronpedia's dump or export, or delphi's folder
    source: Name | None = None  # which to take, if they are for several SAEs
    credit: Name | None = None
    force: bool = False  # whether to import them even if they seem to be another SAE's


class Matching(Section):
    methods: list[str] = list(MATCHERS)
    candidates: Annotated[int, Field(ge=5, strict=True)] = 256
    absolute_cosine: bool = False
    weights: tuple[Amount, Amount, Amount] = (0.4, 0.4, 0.2)
    epsilon: Annotated[Amount, Field(ge=0.005)] = 0.05  # below this, float64 kernels underflow
    dustbin: Annotated[Amount, Field(le=1)] | Literal["auto", "none"] = 0.5
    marginals: Marginals = "mass"
    iterations: Count = 20_000

    @model_validator(mode="after")
    def _usable(self) -> Self:
        for method in self.methods:
            if method not in MATCHERS:
                raise ValueError(f"there is no method '{method}'. {_suggestion(method, list(MATCHERS))}")
        if not any(self.weights):
            raise ValueError("the weights are all zero. Raise one.")
        return self


class UserMatcher(Section):
    name: Name
    function: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")] | None = None
    pairs: Name | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.function is None) == (self.pairs is None):
            raise ValueError(f"'{self.name}' needs either function = 'module:function' or pairs = 'file.csv'.")
        if self.name in MATCHERS:
            raise ValueError(f"'{self.name}' is a built-in matcher. Choose another name.")
        return self


class SubstitutionSettings(Section):
    contexts: Count = 16
    sample: Count | Literal["all"] = 256
    positions: Literal["one", "all"] = "one"
    start: Literal["clean", "reconstruction"] = "clean"
    logits: Literal["centred", "raw"] = "centred"


class Benchmark(Section):
    run: bool = True  # False stops at the verdicts, without the other matchers, fingerprints or the atlas
    fingerprint_sequences: Count = 256
    fingerprint_logits: Annotated[int, Field(ge=2, le=5000, strict=True)] = 50
    fingerprint_contexts: Count | Literal["all"] = 16
    sweeps: list[str] | None = None  # families; by default the first with two dictionaries
    resamples: Count = RESAMPLES


class VerdictSettings(Section):
    run: bool = True  # False computes only the attributions, and judges only the features that they find
    method: str = BEST
    control_pass_rate: Annotated[float, Field(gt=0, lt=1)] = CONTROL_PASS_RATE
    outliers: bool = True  # whether outlier tokens count
    estimate: bool = False  # stop at the swaps at the hook, after checking a sample of them in the model
    features: list[Seed] | None = Field(default=None, min_length=1)  # of the first dictionary: only these are judged
    witness_tokens: Count | Literal["auto"] | None = None  # on which a witness is trained, for a study of one SAE

    @field_validator("features")
    @classmethod
    def _each_once(cls, given: list[int] | None) -> list[int] | None:
        return given and sorted(set(given))


class Diff(Section):
    """Two models that the same dictionaries read."""

    models: tuple[Name, Name]  # before and after: a folder, or a hub name that may end in @ and a revision
    saes: list[Name] = Field(min_length=1)
    hook: Name | None = None
    corpus: Name | None = None  # in place of text.corpus
    tokens: Count | None = None  # in place of text.tokens
    contexts: Count | None = None  # in place of substitution.contexts


class Study(Section):
    title: str = "Study"
    rough: bool = False
    weights_only: bool = False
    bundled: bool = False  # take the demo's dictionaries, where they were trained with the settings asked for
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"  # in which language models' weights are held
    text: TextSettings = TextSettings()
    activations: ActivationSettings | None = None
    defaults: Dictionaries = Field(Dictionaries(), exclude=True)
    dictionaries: list[Dictionaries] = []
    ladders: list[Ladder] = []
    diff: Diff | None = None
    simulations: Simulations | None = None
    hierarchies: list[Hierarchies] = []
    attributions: list[Attribution] = []
    labels: LabellingSettings | None = None
    imported_labels: list[ImportedLabels] = []
    atlas: bool = True  # not with weights_only, which is to take seconds
    matching: Matching = Matching()
    matchers: list[UserMatcher] = []
    substitution: SubstitutionSettings = SubstitutionSettings()
    benchmark: Benchmark = Benchmark()
    verdict: VerdictSettings = VerdictSettings()
    quick: dict[str, Any] = Field({}, exclude=True)  # settings laid over the rest by --quick
    _in_memory: Any = PrivateAttr(None)

    @property
    def in_memory(self) -> Any:
        """The arrays and functions of a call from Python, which are neither read from a file nor stored."""
        return self._in_memory

    def holding(self, in_memory: object) -> Self:
        study = self.model_copy()
        study._in_memory = in_memory
        return study

    @property
    def reference_matcher(self) -> str:
        """The matcher whose pairs the benchmark scores in full, and sets its negatives against."""
        run = [*self.matching.methods, *(user.name for user in self.matchers)]
        return next((name for name in (self.verdict.method, "greedy", *run) if name in run), "greedy")

    @property
    def is_only_diff(self) -> bool:
        return bool(self.diff) and not (self.dictionaries or self.ladders or self.simulations)

    @property
    def only_compares(self) -> bool:
        """Whether it has no other use for its [[dictionaries]] than to compare them."""
        others = self.ladders, self.diff, self.simulations, self.hierarchies, self.labels, self.imported_labels
        return not (any(others) or self.attributions)

    @property
    def has_one_host(self) -> bool:
        """Whether all its endpoints are on one host and port."""
        urls = [*(ladder.endpoint for ladder in self.ladders), self.labels and self.labels.endpoint]
        return len({urlsplit(url).netloc.lower() for url in urls if url}) == 1

    @property
    def trains(self) -> bool:
        return bool(self.ladders or self.verdict.witness_tokens) or any(
            block.paths is None for block in self.dictionaries
        )

    @property
    def train_share(self) -> float:
        """The share of the corpus kept for training. The bundled text always keeps it, as the demo fits on it."""
        return TRAIN_SHARE if self.trains or self.text.corpus == BUNDLED else 0.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        families, methods = [block.name for block in self.dictionaries], [user.name for user in self.matchers]
        if not (self.dictionaries or self.ladders or self.simulations or self.diff):
            raise ValueError("there is nothing to do. Add [[dictionaries]], [[ladders]], [diff] or [simulations].")
        if self.diff and (self.weights_only or self.verdict.features):
            raise ValueError("[diff] cannot go with weights_only or verdict.features. Give it its own file.")
        if self.is_only_diff and (self.hierarchies or self.labels):
            raise ValueError("[[hierarchies]] and [labels] need [[dictionaries]] or [[ladders]]. Add one of those.")
        with_model = self.ladders or self.diff or self.hierarchies or self.labels
        if self.activations and (with_model or self.weights_only or not self.dictionaries):
            raise ValueError(
                "activations are for [[dictionaries]], and cannot go with weights_only, [[ladders]], [diff], "
                "[[hierarchies]] or [labels]. Drop one or the other."
            )
        if self.attributions and (self.weights_only or self.activations or self.is_only_diff):
            raise ValueError("[[attributions]] need [[dictionaries]] or [[ladders]] that run in a language model.")
        more = self.ladders or self.diff or self.simulations or self.hierarchies or self.labels
        if not self.verdict.run and (not self.attributions or more or self.verdict.features or self.verdict.estimate):
            raise ValueError("verdict.run = false is for [[dictionaries]] and [[attributions]] alone. Drop it.")
        if self.weights_only and self.ladders:
            raise ValueError("weights_only has no text on which to train [[ladders]]. Drop one or the other.")
        embedded = [ladder for ladder in self.ladders if not ladder.model]
        for ladder in self.ladders:
            others = [one.name for one in embedded if one is not ladder and ladder.compared_width in one.widths]
            if ladder.against and ladder.against not in others:
                raise ValueError(
                    f"'{ladder.name}' is set against '{ladder.against}'. Name another ladder of embeddings "
                    f"that has the width {ladder.compared_width}."
                )
        blocks = families + [ladder.name for ladder in self.ladders]
        if self.weights_only and (self.hierarchies or self.labels):
            raise ValueError("weights_only has no model for [[hierarchies]] or [labels]. Drop one or the other.")
        for probed in self.hierarchies:
            if probed.ladder not in (None, *blocks):
                raise ValueError(f"there is no ladder '{probed.ladder}' to probe. {_suggestion(probed.ladder, blocks)}")
        for what, names in (("dictionaries]] or [[ladders", blocks), ("matchers", methods)):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"two [[{what}]] are named '{repeated[0]}'. Give each its own name.")
        for block in self.dictionaries:
            block.check(self.activations is not None)
            if self.weights_only and block.paths is None:
                raise ValueError(f"weights_only has no text on which to train '{block.name}'. Give it paths.")
        methods += self.matching.methods
        if not methods and not self.weights_only:
            raise ValueError("matching.methods is empty. List a matcher, or set benchmark.run = false to skip them.")
        if self.verdict.estimate and (self.weights_only or self.verdict.features):
            other = "Weights alone give no estimate" if self.weights_only else "Chosen features are tested in the model"
            raise ValueError(f"{other}, so such a study cannot stop at the estimate. Drop one or the other.")
        if self.verdict.estimate and self.benchmark.run:
            raise ValueError("verdict.estimate stops before the benchmark. Set benchmark.run = false too.")
        if self.weights_only and self.verdict.features:
            raise ValueError("weights_only has no model in which to test the chosen features. Drop one or the other.")
        if self.verdict.method not in (BEST, *methods) and not self.weights_only:
            cure = _suggestion(self.verdict.method, [BEST, *methods])
            raise ValueError(f"verdict.method is '{self.verdict.method}', which is not run. {cure}")
        for name in self.benchmark.sweeps or ():
            if name not in families:
                raise ValueError(f"benchmark.sweeps names '{name}', which is no family. {_suggestion(name, families)}")
        return self
