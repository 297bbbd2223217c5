"""Ways to damage a file: by bytes, by tokens, by lines and, where it has one, by its structure."""

import contextlib
import copy
import json
import re
from collections.abc import Iterator
from random import Random
from typing import Any
from xml.etree import ElementTree

import yaml

_NUMBERS = (
    *("0", "1", "-1", "2", "-0", "0.5", "1e-9", "1e-320", "1e9", "1e29", "1e160", "1e308", "-1e308", "1e999"),
    *("nan", "NaN", "inf", "-Infinity", ".nan", ".inf", "2147483648", "9223372036854775808", "9" * 400),
    *("9" * 5000, "1,5", "1_0", "0x10", "1j", "\N{ARABIC-INDIC DIGIT THREE}", "\N{SUPERSCRIPT TWO}"),
)
_WORDS = (
    *("", "null", "None", "true", "[]", "{}", "[[]]", "()", '""', "x" * 300, "x" * 300 + ".png", "..", "~x"),
    *(r'"\0"', r'"\u0000"', r'"\ud800"', r'"\UFFFFFFFF"', r'"\q"', "\N{GRINNING FACE}", "\u0130", "\u2028"),
    *("&a", "*a", "<<", "? ", "---", "!!set", "!!binary", "!!timestamp", "!!int", "!!float", "!!map", "!x"),
    *("!!omap", "!!bool", "&amp;", "&x;", "&#0;", "<![CDATA[", "<!DOCTYPE a>", "lambda e: e", "#N/A"),
    *"\"'#%,;:=|.-_/\\[]{}<>\t\n\r\f\x1a\x1c\x85\xa0\ufeff",
)
_VALUES: tuple[Any, ...] = (
    *(None, True, False, 0, 1, -1, 2, 0.5, 1e-320, 2**31 - 1, 2**63, 10**400, 1e160, 1e308, -1e308),
    *(float("nan"), float("inf"), "", " ", "x", "7", "..", "\0", "\ud800", "x" * 300, "1 epoch"),
    *([], [[]], [None], [0], [1, 2], ["x"], [{}], {}, {"x": 1}, {"": None}, {"data": []}),
)
_TOKEN = re.compile(r"-?\d[\d.]*(?:e-?\d+)?|\w+|\s+|.", re.DOTALL)
_LONG = 60_000  # Work that grows with the square of a run of characters then shows as a hang.


def mutate(data: bytes, suffix: str, rng: Random) -> bytes:
    """One to three changes. Most keep a file well formed, so that they get past its syntax."""
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if suffix in (".json", ".yaml", ".xml") and rng.random() < 0.6:
            data = _change_structure(data, suffix, rng)
        elif suffix == ".bin" or rng.random() < 0.15:
            data = change_bytes(data, rng)
        else:
            change = rng.choice([_change_token, _change_token, _change_token, _change_line])
            data = change(data.decode(errors="surrogateescape"), rng).encode(errors="surrogateescape")
    return data


def change_bytes(data: bytes, rng: Random) -> bytes:
    at, count = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 4, 8])
    head, tail = data[:at], data[at + count :]
    recoded = data.decode(errors="replace").encode(rng.choice(["utf-16", "utf-32", "utf-8-sig"]))
    changed = [head + fill + tail for fill in (b"", rng.randbytes(count), b"\xff" * count, bytes(count))]
    return rng.choice([*changed, head, data[at:], head + data, recoded, recoded[:at]])


def change_tree(tree: Any, rng: Random, values: tuple[Any, ...] = _VALUES) -> Any:
    """Replaces, removes, repeats, renames, wraps or scales one value among dicts and lists."""
    top = [copy.deepcopy(tree)]
    places = list(_places(top))
    # Half the time by key, or the entries of long lists would take nearly every turn.
    keyed = [place for place in places if isinstance(place[0], dict)]
    parent, key = rng.choice(keyed if keyed and rng.random() < 0.5 else places)
    old, (other, other_key) = parent[key], rng.choice(places)
    match rng.choice(["replace"] * 4 + ["remove", "repeat", "borrow", "wrap", "scale"]):
        case "remove" if parent is not top:
            del parent[key]
        case "repeat" if isinstance(parent, list):
            parent.insert(key, copy.deepcopy(old))
        case "repeat":
            parent[rng.choice(["", 1, None, "a.b", f"{key}.x", str(key).upper(), other_key])] = parent.pop(
                key
            )
        case "borrow":
            parent[key] = copy.deepcopy(other[other_key])
        case "wrap":
            for _ in range(rng.choice([1, 1, 25, 70])):
                parent[key] = rng.choice([[parent[key]], {key: parent[key]}])
        case "scale" if isinstance(old, list):
            factor = rng.choice([0, -1, 1e-200, 1e200])
            parent[key] = [x * factor if type(x) is float or x in range(10**4) else x for x in old]
        case _:
            parent[key] = copy.deepcopy(rng.choice(values))
    return top[0]


def _places(node: Any) -> Iterator[tuple[Any, Any]]:
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


def _change_structure(data: bytes, suffix: str, rng: Random) -> bytes:
    with contextlib.suppress(Exception):  # An earlier change may have broken the syntax.
        if suffix == ".json":
            return json.dumps(change_tree(json.loads(data), rng)).encode()
        if suffix == ".yaml":
            return yaml.safe_dump(change_tree(yaml.load(data, yaml.CSafeLoader), rng)).encode()
        return _change_xml(data, rng)
    return data


def _change_xml(data: bytes, rng: Random) -> bytes:
    root = ElementTree.fromstring(data)
    pairs = [(parent, child) for parent in root.iter() for child in parent]
    (parent, element), (_, other) = rng.choice(pairs), rng.choice(pairs)
    match rng.choice(["text", "text", "remove", "empty", "insert", "rename"]):
        case "text":
            element.text = rng.choice(_NUMBERS + _WORDS)
        case "remove":
            parent.remove(element)
        case "empty":
            element.clear()
        case "insert":
            parent.append(copy.deepcopy(other))
        case "rename":
            element.tag = other.tag
    return ElementTree.tostring(root)


def _change_token(text: str, rng: Random) -> str:
    tokens = _TOKEN.findall(text) or [""]
    numbers = [index for index, token in enumerate(tokens) if token[-1:].isdigit()]
    at = rng.randrange(len(tokens))
    match rng.choice(["number"] * 5 + ["all", "word", "word", "insert", "insert", "borrow", "stretch"]):
        case "number" if numbers:
            tokens[rng.choice(numbers)] = rng.choice(_NUMBERS)
        case "all":
            new = rng.choice(_NUMBERS[:-6] + _WORDS)
            tokens = [new if token == tokens[at] else token for token in tokens]
        case "insert":
            tokens.insert(at, rng.choice(_WORDS))
        case "borrow":
            tokens[at] = rng.choice(tokens)
        case "stretch":
            run = rng.choice([tokens[at][:1], *" \n\t[1-"]) * rng.choice([500, 19_000, _LONG])
            tokens.insert(at, run + rng.choice(["", "\n", "x"]))
        case _:
            tokens[at] = rng.choice(_WORDS)
    return "".join(tokens)


def _change_line(text: str, rng: Random) -> str:
    lines = text.split("\n")
    at, other = rng.randrange(len(lines)), rng.choice(lines)
    line, cut = lines[at], rng.randrange(len(lines[at]) + 1)
    if rng.random() < 0.2:
        return "\n".join(rng.choice([lines[:at], lines[at:], lines[::-1], [line]]))
    choices = [[], [line, line], [other], [other, line], [line + other], [line[:cut]], [f"  {line}"]]
    lines[at : at + 1] = rng.choice([*choices, [line[:cut], line[cut:]], [rng.choice(_WORDS), line]])
    return "\n".join(lines)
