"""Presets with a config file and overrides on top, checked against their types."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_origin

import msgspec

from kg.common.files import PathLike, open_input
from kg.errors import InputError, unknown

S = TypeVar("S", bound=msgspec.Struct)

Count = Annotated[int, msgspec.Meta(ge=1)]
Natural = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]
MAX_CONFIG = 65_536  # bytes


class TrainSettings(msgspec.Struct, frozen=True, kw_only=True):
    """What every training can vary."""

    model: str
    epochs: Count = 16
    batch_size: Count = 4  # over all processes together
    learning_rate: Positive = 1e-3
    seed: Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)] = 0
    precision: Literal["full", "bf16", "fp16"] = "full"
    validate_every: Natural = 1  # epochs; the last is always validated, and with 0 only that
    workers: Natural = 0
    devices: Count = 1  # processes on each machine: a GPU each, if there are GPUs
    nodes: Count = 1


MACHINE_SETTINGS = "workers", "devices", "nodes"  # These do not decide what is learned.


class SupervisedSettings(TrainSettings, frozen=True, kw_only=True):
    """What Visual Dialog and VQA share."""

    width: Count = 512
    word_width: Count = 300  # where no word table gives it
    word_encoder: str | None = None  # a text encoder whose vectors the words start from
    dropout: Share = 0.5
    max_regions: Count = 36
    subgraphs: Literal["true", "shuffled", "none"] = "true"
    label_seeds: bool = False
    gnn_relations: str = "all"  # the subgraph's relations that the GNN sees: all, common or a list
    knowledge_dropout: Share = 0.1
    heads: Count = 8  # of GAT
    bases: Count = 4  # of R-GCN
    warmup_epochs: NonNegative = 0.0
    warmup_factor: Positive = 0.2
    final_factor: NonNegative = 1.0  # the share of the learning rate at which the cosine ends
    weight_decay: NonNegative = 0.0
    clip: Positive = 5.0  # the gradient's norm

    def gnn_name(self) -> str | None:
        """The name of the model's knowledge encoder, if it has one."""
        raise NotImplementedError


def from_preset(presets: Mapping[str, S], name: str, overrides: Mapping[str, Any]) -> S:
    """A preset with some fields changed. Values may be strings, as on the command line, and names in any case."""
    if (name := name.lower()) not in presets:
        raise unknown("preset", name, presets)
    fields = msgspec.to_builtins(presets[name])
    for key in overrides.keys() - fields.keys():
        raise unknown("setting", key, fields)
    fields |= overrides
    for field in msgspec.structs.fields(presets[name]):
        if field.name in ("model", "gnn") or get_origin(field.type) is Literal:
            fields[field.name] = str(fields[field.name]).lower()  # YAML and `--set` read the word true as a boolean.
    try:
        return msgspec.convert(fields, type(presets[name]), strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"bad setting: {error}") from error


def read_config(path: PathLike) -> dict[str, Any]:
    """A TOML file of settings, or under any other suffix YAML, which JSON is too."""
    import yaml

    with open_input(path) as file:
        if len(data := file.read(MAX_CONFIG + 1)) > MAX_CONFIG:
            raise InputError(f"{path} is larger than {MAX_CONFIG:,} bytes, the limit for a file of settings")
        text = data.decode("utf-8-sig")
    try:
        found = msgspec.toml.decode(text) if Path(path).suffix.lower() == ".toml" else yaml.safe_load(text)
    except (msgspec.DecodeError, yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error
    if found is not None and not isinstance(found, dict):
        raise InputError(f"{path} must hold settings by name, a line each, such as `epochs: 3`")
    return {str(key).lower().replace("-", "_"): value for key, value in (found or {}).items()}


def choose_settings(
    presets: Mapping[str, S], default: str, preset: str | None, config: PathLike | None, overrides: Mapping[str, Any]
) -> S:
    """Overrides win over the config file, and that over the preset, which it may name."""
    written = read_config(config) if config else {}
    named = str(written.pop("preset", default))
    try:
        from_preset(presets, named, written)
    except InputError as error:
        raise InputError(f"{config}: {error}") from error
    return from_preset(presets, preset or named, written | dict(overrides))
