"""Loading a config file, and changing its values from the command line."""

import ast
import difflib
import json
import re
import runpy
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from universal_vqa.errors import UserError

# A wheel has the configs inside the package; a clone has them beside it.
SHIPPED = (Path(__file__).parent / "configs", Path(__file__).parent.parent / "configs")
# These decide other values, so a config file must hear of them before it sets any.
EARLY_KEYS = ("model", "dataset")


def load_config(reference: str, overrides: Sequence[str] = ()) -> ConfigDict:
    """`reference` is FILE[:ARGUMENTS], and each override is `--config.KEY=VALUE`."""
    file, arguments = _parse_reference(reference)
    changes = dict(parse_overrides(overrides))
    early = [f"{key}={changes.pop(key)}" for key in EARLY_KEYS if key in changes]
    get_config = runpy.run_path(str(_locate(file))).get("get_config")
    if get_config is None:
        raise UserError(f"{file} defines no get_config(arguments). See configs/ramen_clevr.py.")
    config = get_config(",".join([arguments, *early]).strip(",")).lock()
    known = flatten(config.to_dict())
    for key, text in changes.items():
        if key not in known:
            close = difflib.get_close_matches(key, known, 1, cutoff=0)
            raise UserError(f"The config has no key {key!r}. Did you mean --config.{close[0]}?")
        config.update_from_flattened_dict({key: _convert(key, text, known[key])})
    return config


def default_workdir(reference: str) -> Path:
    file, arguments = _parse_reference(reference)
    return Path("runs", "_".join([file.stem, *re.findall(r"([^,=]+)(?:,|$)", arguments)]))


def as_json(config: ConfigDict) -> dict[str, Any]:
    return json.loads(json.dumps(config.to_dict()))


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def _parse_reference(reference: str) -> tuple[Path, str]:
    file, found, arguments = reference.partition(".py:")
    return Path(f"{file}.py" if found else file), arguments


def _locate(file: Path) -> Path:
    shipped = [folder / file.name for folder in SHIPPED if file.parent == Path("configs")]
    for candidate in [file, *shipped]:
        if candidate.is_file():
            return candidate
    names = sorted({f"configs/{path.name}" for folder in SHIPPED for path in folder.glob("*.py")})
    raise UserError(f"There is no config {file}. The built-in ones are {', '.join(names)}.")


def parse_overrides(flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    remaining = iter(flags)
    for flag in remaining:
        if not flag.startswith("--config."):
            raise UserError(f"Unknown argument {flag}. Values are set with --config.KEY=VALUE.")
        key, joined, value = flag.removeprefix("--config.").partition("=")
        yield key, value if joined else next(remaining, "")


def _convert(key: str, text: str, current: Any) -> Any:
    try:
        if isinstance(current, bool):
            return {"true": True, "false": False}[text.lower()]
        if isinstance(current, tuple | list):
            return tuple(map(_literal, re.findall(r"[^\s,()\[\]]+", text)))
        return type(current)(text)
    except (KeyError, ValueError):
        raise UserError(f"--config.{key} takes a value like {current!r}, not {text!r}.") from None


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
