"""Files of class names, in the forms that come with published models."""

import ast
import csv
import json
import re
from pathlib import Path

from branchline.errors import InvalidInput, TooLarge
from branchline.sizes import MB, format_size

_MAX_BYTES = 16 * MB
_NUMBERED = re.compile(r"(\d+)\s*[\s:,;=]\s*(.+)")
_INVISIBLE = {0: None, 0xA0: " ", 0x200B: None, 0xFEFF: None}
_KEYS = ("id2label", "label2id", "labels", "classes", "names")


def read_labels(path: Path) -> list[str]:
    """One name a line, numbered or not; a list; or a map between indices and names."""
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise TooLarge(f"{path} is over {format_size(_MAX_BYTES)}, the limit for labels")
    try:
        text = data.decode(json.detect_encoding(data)).translate(_INVISIBLE).strip()
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path} is not Unicode text; save the labels as UTF-8") from error
    try:
        is_structure = path.suffix.lower() == ".json" or re.match(r"""\{|\[\s*["'\d\[\]]""", text)
        labels = _from_structure(_parse(text)) if is_structure else _from_lines(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, csv.Error) as error:
        raise InvalidInput(
            f"{path} holds no usable labels ({error}); give one a line, a JSON list, or a JSON "
            "map from index to name"
        ) from error
    if len(labels) < 2:
        raise InvalidInput(f"{path} needs at least two labels, one a line; it has {len(labels)}")
    return labels


def _parse(text: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        try:
            return ast.literal_eval(text)  # a list or a dict as Python prints it
        except (ValueError, SyntaxError):
            raise error from None


def _from_structure(found: object) -> list[str]:
    if isinstance(found, list):
        return [_name(entry) for entry in found]
    if not isinstance(found, dict):
        raise ValueError("it is neither a list nor a map")
    for key in _KEYS:
        if isinstance(found.get(key), list | dict):
            return _from_structure(found[key])
    if all(type(value) is int for value in found.values()):
        return _by_index([(index, _name(name)) for name, index in found.items()])
    if all(str(key).isdecimal() for key in found):
        return _by_index([(int(index), _name(name)) for index, name in found.items()])
    raise ValueError("neither its keys nor its values are all indices")


def _name(entry: object) -> str:
    """Keras pairs each name with its WordNet id, which comes first."""
    name = entry[-1] if isinstance(entry, list | tuple) and entry else entry
    if not isinstance(name, str | int | float):
        raise ValueError(f"{str(entry)[:40]} is not a name")
    return str(name).strip()


def _from_lines(text: str) -> list[str]:
    lines = [line.strip() for line in re.split(r"[\r\n]+", text) if line.strip()]
    if len(lines) == 1:
        return [name.strip() for name in next(csv.reader(lines, skipinitialspace=True))]
    numbered = [(int(match[1]), match[2]) for line in lines if (match := _NUMBERED.fullmatch(line))]
    # `1 bedroom` and `2 bedrooms` are names; only a count from 0, or with a mark, is an index.
    indices = sorted(index for index, _ in numbered)
    is_marked = all(re.match(r"\d+\s*[\t:,;=]", line) for line in lines)
    if indices == list(range(len(lines))) or (
        is_marked and indices == list(range(1, len(lines) + 1))
    ):
        lines = _by_index(numbered)
    return [line[1:-1] if re.fullmatch(r'"[^"]*"', line) else line for line in lines]


def _by_index(pairs: list[tuple[int, str]]) -> list[str]:
    pairs = sorted(pairs)
    start = 1 if pairs and pairs[0][0] == 1 else 0
    for expected, (index, _) in enumerate(pairs, start):
        if index != expected:
            raise ValueError(f"index {min(index, expected)} is missing or repeated")
    return [name for _, name in pairs]
