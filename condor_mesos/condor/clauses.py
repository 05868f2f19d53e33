"""Splitting a ClassAd expression into the conditions that must all hold."""

import re

TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])*\'|=\?=|&&|\|\||.', re.DOTALL)


def split(expression: str) -> list[str]:
    """The operands of the outermost `&&`s, without their parentheses. HTCondor prints a list on many lines."""
    clauses, pending = [], [re.sub(r"\s*\n\s*", " ", expression)]
    while pending:
        text = pending.pop().strip()
        if parts := operands(text):
            pending += reversed(parts)
        else:
            clauses.append(text)
    return clauses


def operands(text: str) -> list[str]:
    """One level down: what is inside the parentheses or between the `&&`s. Nothing for a single condition."""
    outermost, depth = [], 0
    for token in TOKEN.finditer(text):
        depth -= token[0] in ")]}"
        if depth == 0:
            outermost.append(token)
        depth += token[0] in "([{"
    words = [token[0] for token in outermost]
    if words == ["(", ")"]:
        return [text[1:-1]]
    if "&&" not in words or "||" in words or "?" in words:  # Those two bind more loosely.
        return []
    cuts = [token for token in outermost if token[0] == "&&"]
    bounds = zip([0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(text)], strict=True)
    return [text[start:end] for start, end in bounds]
