"""Loading a config file, and changing its values from the command line.

`ml_collections.config_flags` is not used for that. It reads `--config.train_splits=train,val` as
the one split "train,val", and it applies `--config.model=ban` after the file has chosen a recipe.
"""

import ast
import difflib
import json
import re
import runpy
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from universal_vqa import plugins
from universal_vqa.errors import UserError

# A wheel has the configs inside the package; a clone has them beside it.
SHIPPED = (Path(__file__).parent / "configs", Path(__file__).parent.parent / "configs")
SIZES = ("narrow", "small", "demo")
# These decide other values, so a config file must hear of them before it sets any.
ARGUMENTS = ("model", "dataset", "size", "ablation")
OPEN_SECTION = "optimizer.options."  # takes any key, since any optimiser can be named


def load_config(reference: str, overrides: Sequence[str] = ()) -> ConfigDict:
    """A config, as `uvqa train` loads it.

    Args:
        reference: FILE[:ARGUMENTS], such as "configs/benchmark.py:model=ban,narrow".
        overrides: Flags of the form "--config.KEY=VALUE".
    """
    file, arguments = _parse_reference(reference)
    changes = dict(parse_overrides(overrides))
    early = [f"{key}={changes.pop(key)}" for key in ARGUMENTS if key in changes]
    config = _run(_locate(file), ",".join([arguments, *early]).strip(",")).unlock()
    config.command = (f"{file.resolve()}:{arguments}" if file.is_file() else reference, *overrides)
    known = flatten(config.to_dict())
    for key, text in changes.items():
        if key not in known and not key.startswith(OPEN_SECTION):
            close = difflib.get_close_matches(key, known, 1, cutoff=0)
            raise UserError(f"The config has no key {key!r}. Did you mean --config.{close[0]}?")
        assign(config, key, _convert(key, text, known[key]) if key in known else _literal(text))
    return config.lock()


def model_config(arguments: str, *, model: str, dataset: str) -> ConfigDict:
    """The config in a model's own file, for another to start from. The keywords are defaults."""
    from universal_vqa.models import model_class

    chosen = parse_arguments(arguments, SIZES, model=model, dataset=dataset, ablation="")
    plugins.allow_named(model := chosen["model"])
    model_class(model)  # refuses a wrong name
    name = "own_model" if plugins.is_plugin(model) else {"ramen": "ramen_clevr"}.get(model, model)
    file = next(path for folder in SHIPPED if (path := folder / f"{name}.py").is_file())
    config = _run(file, ",".join(f"{key}={value}" for key, value in chosen.items()))
    is_open = chosen["size"] == "small" and not chosen["ablation"] and "model=" not in arguments
    config.siglip_model = "matcher" if is_open else ""  # takes its place on `siglip` features
    return config


def with_model(config: ConfigDict, model: str) -> ConfigDict:
    """That model's recipe from the same file, with all that the user chose."""
    reference, *overrides = config.command
    changed = load_config(reference, [*overrides, f"--config.model={model}"])
    for key, value in explicit_values(config).items():
        assign(changed, key, value)
    changed.command = config.command
    return changed


def parse_arguments(arguments: str, sizes: Sequence[str], **defaults: str) -> dict[str, str]:
    """The values in "model=ban,demo", with `size` among them. A demo's dataset is `demo`."""
    named: dict[str, str] = {}
    for argument in filter(None, arguments.split(",")):
        key, has_value, value = argument.partition("=")
        if argument in sizes and "size" not in named:
            named["size"] = argument
        elif has_value and (key in defaults or (key == "size" and value in ("", *sizes))):
            named[key] = value
        else:
            keys = "".join(f", {key}=NAME" for key in defaults)
            raise UserError(
                f"This config does not take {argument!r}. It takes one of {', '.join(sizes)}{keys}."
            )
    if named.get("size") == "demo":
        defaults["dataset"] = "demo"
    return {"size": ""} | defaults | named


def explicit_values(config: ConfigDict) -> dict[str, Any]:
    """What the user chose, as against what the file gave: flags, an ablation, edits in Python."""
    values = flatten(as_json(config))
    if not values.pop("command", None):
        return values
    reference, *overrides = config.command
    plain = [*overrides, "--config.ablation="] if config.get("ablation") else overrides
    given = flatten(as_json(load_config(reference, plain)))
    flags = dict(parse_overrides(overrides))
    return {key: value for key, value in values.items() if key in flags or value != given.get(key)}


def assign(config: ConfigDict, key: str, value: Any) -> None:
    """Sets a dotted key, with a list as the tuple that JSON made it from."""
    section, _, name = key.rpartition(".")
    with config.unlocked():
        (config[section] if section else config)[name] = _tuples(value)


def from_json(values: Mapping[str, Any]) -> ConfigDict:
    return ConfigDict(_tuples(values)).lock()


def as_json(config: ConfigDict) -> dict[str, Any]:
    return json.loads(json.dumps(config.to_dict()))


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def default_workdir(reference: str) -> Path:
    file, arguments = _parse_reference(reference)
    return Path("runs", "_".join([file.stem, *re.findall(r"([^,=:]+)(?:,|$)", arguments)]))


def parse_overrides(flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    remaining = iter(flags)
    for flag in remaining:
        if not flag.startswith("--config."):
            raise UserError(f"Unknown argument {flag}. Values are set with --config.KEY=VALUE.")
        key, joined, value = flag.removeprefix("--config.").partition("=")
        yield key, value if joined else next(remaining, "")


def _parse_reference(reference: str) -> tuple[Path, str]:
    file, found, arguments = reference.partition(".py:")
    return Path(f"{file}.py" if found else file), arguments


def _locate(file: Path) -> Path:
    shipped = [folder / file.name for folder in SHIPPED if file.parent in (Path("configs"), Path())]
    for candidate in [file, *shipped]:
        if candidate.is_file():
            return candidate
    names = sorted({f"configs/{path.name}" for folder in SHIPPED for path in folder.glob("*.py")})
    raise UserError(f"There is no config {file}. The built-in ones are {', '.join(names)}.")


def _run(file: Path, arguments: str) -> ConfigDict:
    get_config = runpy.run_path(str(file)).get("get_config")
    if get_config is None:
        raise UserError(f"{file} defines no get_config(arguments). See configs/ramen_clevr.py.")
    return get_config(arguments)


def _convert(key: str, text: str, current: Any) -> Any:
    try:
        if isinstance(current, bool):
            return {"true": True, "false": False}[text.lower()]
        if isinstance(current, tuple | list):
            return tuple(map(_literal, re.findall(r"[^\s,()\[\]]+", text)))
        return type(current)(text)
    except KeyError, ValueError:
        raise UserError(f"--config.{key} takes a value like {current!r}, not {text!r}.") from None


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text


def _tuples(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _tuples(inner) for key, inner in value.items()}
    return tuple(value) if isinstance(value, list) else value
