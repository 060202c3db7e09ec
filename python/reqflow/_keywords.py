"""Keywords as the command's arguments, and its messages in terms of keywords.

Both go by the command's own description of its options, so a new option needs nothing here.
"""

import difflib
import functools
import keyword
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from numbers import Number
from typing import Any

from . import _native


@dataclass(frozen=True)
class Option:
    id: str
    long: str
    letter: str | None
    shape: str | None
    """How `--help` writes its value, such as `NAME=POINTER`. A flag has none."""
    repeats: bool

    @property
    def keyword(self) -> str:
        """Its long name, unless that is curl's and says less than its id."""
        name = self.id if self.long in ("request", "http1.1") else self.long.replace("-", "_")
        return f"{name}_" if keyword.iskeyword(name) else name


@functools.cache
def _options() -> dict[str, Option]:
    """The options that are about a job, by keyword."""
    options = (Option(*description) for description in _native.options())
    about_the_command = ("brief", "completions", "help", "man")
    named = {option.keyword: option for option in options if option.id not in about_the_command}
    return named | {"headers": named["header"]}


def to_arguments(keywords: Mapping[str, Any]) -> list[str]:
    """The command line that `keywords` stand for."""
    arguments = ["reqflow"]
    for name, value in keywords.items():
        try:
            arguments += _arguments(name, value)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{name}: {error}") from None
    return arguments


def _arguments(name: str, value: Any) -> list[str]:
    options = _options()
    option, opposite = options.get(name), options.get(f"no_{name}")
    if value is False and opposite:
        return [f"--{opposite.long}"]
    if (value is None and (option or opposite)) or (value is True and opposite and not option):
        return []
    if option is None:
        guesses = difflib.get_close_matches(name, options, 1)
        raise TypeError("there is no such keyword" + "".join(f"; try {it}" for it in guesses))
    if option.shape is None:
        if not isinstance(value, bool):
            raise TypeError(f"expected True or False, not {type(value).__name__}")
        return [f"--{option.long}"] * value
    if name == "form" and (fields := _pairs(value)):
        return [
            f"--{'form' if isinstance(one, os.PathLike) else 'form-string'}={text}"
            for field, values in fields
            for one in _one_or_many(values)
            for text in _named(option, field, one)
        ]
    if name == "data" and _pairs(value):
        option = options["data_urlencode"]
    return [f"--{option.long}={text}" for text in _values(option, value)]


def _values(option: Option, value: Any) -> list[str]:
    shape = option.shape or ""
    if isinstance(value, os.PathLike) and shape in ("JSON", "DATA", "HEADER"):
        return [f"@{os.fsdecode(value)}"]
    if shape == "JSON":
        return [value if isinstance(value, str) else _json_template(value)]
    if (pairs := _pairs(value)) is not None:
        texts = [text for name, it in pairs for text in _named(option, name, it)]
    elif not isinstance(value, list | tuple | set | range):
        texts = [_text(value)]
    elif option.repeats:
        texts = [text for it in value for text in _values(option, it)]
    elif shape == "CODES":
        texts = [",".join(map(_text, value))]
    elif joint := re.search("[:/]", shape):
        texts = [joint[0].join(map(_text, value))]
    else:
        texts = list(map(_text, value))
    if len(texts) > 1 and not option.repeats:
        raise TypeError("it takes one value")
    return texts


def _pairs(value: Any) -> list[tuple[str, Any]] | None:
    """The items of a dict, or of a list of pairs."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list) and all(isinstance(item, tuple) for item in value):
        return value
    return None


def _one_or_many(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _named(option: Option, name: str, value: Any) -> Iterator[str]:
    """The values that one item of a dict stands for."""
    if re.search("[:@]" if option.shape == "HEADER" else "=", name):
        raise ValueError(f"{name!r} cannot be a name")
    if option.long == "set" and not isinstance(value, str):
        yield f"{name}:={_native.dumps(value)}"
        return
    for one in _one_or_many(value):
        if option.shape == "HEADER" and one is None:
            yield f"{name}:"
        elif option.shape == "HEADER":
            yield f"{name};" if one == "" else f"{name}: {_text(one)}"
        elif isinstance(one, os.PathLike):
            yield f"{name}{'@' if option.shape == 'DATA' else '=@'}{os.fsdecode(one)}"
        elif one is not None:
            yield f"{name}={_native.dumps(one) if isinstance(one, bool) else _text(one)}"


def _text(value: Any) -> str:
    match value:
        case str():
            return value
        case os.PathLike():
            return os.fsdecode(value)
        case timedelta():
            return f"{value.total_seconds():f}"
        case re.Pattern():
            flags = "".join(name for name in "imsx" if value.flags & getattr(re, name.upper()))
            return f"(?{flags}){value.pattern}" if flags else str(value.pattern)
        case Number() if not isinstance(value, bool):
            return _native.dumps(value)
    raise TypeError(f"expected text or a number, not {type(value).__name__}")


_FIELD = re.compile(r"\{\{(?!\s*(?:env\.|token\s*\}))[^{}]+\}\}")


def _json_template(value: Any) -> str:
    """JSON, in which a string that is just one `{{field}}` stands for that value, of any type."""
    match value:
        case str() if _FIELD.fullmatch(value):
            return value
        case Mapping():
            members = (f"{_native.dumps(str(k))}:{_json_template(v)}" for k, v in value.items())
            return "{" + ",".join(members) + "}"
        case list() | tuple():
            return "[" + ",".join(map(_json_template, value)) + "]"
    return _native.dumps(value)


@functools.cache
def _spellings() -> dict[str, str]:
    spellings = {}
    for option in _options().values():
        spelled = option.keyword if option.shape else f"{option.keyword}=True"
        spellings[f"--{option.long}"] = spellings[f"`{option.id}`"] = spelled
        if option.letter:
            spellings[f"-{option.letter}"] = spelled
    return spellings


def respell(message: str) -> str:
    """`message`, with the options that it names spelled as keywords."""

    def spell(name: re.Match[str]) -> str:
        return _spellings().get(name[1], name[0])

    message = message.replace("the same command", "it again")
    return re.sub(r"(`\w+`|(?<![\w/-])--?[a-zA-Z](?:[\w-]|\.\d)*)(?: <[^>]*>)?", spell, message)
