"""Text as Markdown, such that none of it is taken for markup or for a mention."""

import re

_SPAN = re.compile(r"(`[^`]+`|(?<![^\s(])[\w.]+\((?:[^()`]|\([^()`]*\))*\))")
"""What is code already, and a call such as frem(x, y)."""
_WORD = re.compile(r"""([("']*)(.*?)((?:'s)?[)"'.,:;]*)""")
_PLAIN = re.compile(r"(?!www\.)[^\W_]+([-'/][^\W_]+)*|[-+]?\d[\d.,]*|[-+=*/]|")


def as_prose(text: str) -> str:
    """Prose on one line. Names, and words that Markdown or a tracker would act on, become code."""
    pieces = _SPAN.split(" ".join(text.split()))
    escaped = "".join(
        as_code(piece.strip("`")) if i % 2 else " ".join(map(_word, piece.split(" ")))
        for i, piece in enumerate(pieces)
    )
    escaped = re.sub(r"(?<=[^`\s])``(?=[^`\s])", "` `", escaped)
    return re.sub(r"^(\d+(?=[.)]( |$))|(?=[-+=*]( |$)))", r"\1\\", escaped)


def _word(word: str) -> str:
    parts = _WORD.fullmatch(word)
    assert parts is not None
    before, core, after = parts.groups()
    if _PLAIN.fullmatch(core):
        return word
    return f"{before}{as_code(core)}{after}"


def as_code(text: str) -> str:
    ticks, pad = _fence(text, 1), " " * ("`" in text)
    return f"{ticks}{pad}{' '.join(text.split())}{pad}{ticks}"


def as_block(text: str, language: str = "") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text.strip(chr(10))}\n{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
