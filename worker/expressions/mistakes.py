"""What to write instead, for the usual slips in an expression."""

import ast
import keyword
import re

from worker.base.hints import aliases, quoted
from worker.expressions.facts import HEADERS

REFUSALS: dict[type[ast.AST], str] = {
    ast.Pow: "** is not allowed. Write x * x, or sqrt(x).",
    ast.BitAnd: "& is not allowed. Write and.",
    ast.BitOr: "| is not allowed. Write or.",
    ast.Invert: "~ is not allowed. Write not.",
    ast.JoinedStr: 'f-strings are not allowed. Write concat(a, "-", b).',
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), "a list can only follow in or not in."),
}
FUNCTION_SYNONYMS = aliases(
    text="str string to_string tostring",
    number="int float to_number tonumber",
    strip="trim",
    len="length size",
    coalesce="ifnull nvl default",
    matches="match search regexp regexp_like regex contains",
    extract="regexp_extract regex_extract",
    replace="sub regexp_replace regex_replace",
    parse_json="json from_json loads",
    millis="timestamp to_timestamp epoch",
    weekday="dow dayofweek",
)
# Spellings from SQL and C, tried in order on text that Python can't parse.
_FOREIGN = (
    (r"#", "It can't hold a comment."),
    (r"(?i)\bcase\s+when\b|\?.*:|\bif\s*\(.*,|\bthen\b", "Write a if test else b."),
    (r"&&|\bAND\b", "Write and."),
    (r"\|\||\bOR\b", "Write or. To join texts, write concat(a, b)."),
    (r"(?i)[=!]~|\b[ri]?like\b", 'Write matches(x, "pattern"), startswith(x, "a") or "a" in x.'),
    (r"===|!==|<>", "Compare with == or !=."),
    (r"(?<![=!<>:])=(?!=)", "Compare with ==."),
    (r"\bIS\b", "Write is None, or is not None."),
    (r"!(?!=)|\bNOT\b", "Write not."),
    (r"\bIN\b", "Write in."),
    (r"[\u2018\u2019\u201c\u201d]", "Use straight quotes."),
    (r"\[\*?\]", "For one event from each element, name the array in source.explode."),
    (r"[0-9]\s*%\s*(?:$|\)|and\b|or\b)", "Write a percentage as a fraction, such as 0.05."),
)
_OWN_KEYWORDS = {"and", "or", "not", "in", "is", "if", "else", "None", "True", "False"}


def fix_for(code: str, error: Exception) -> str:
    """`code` is the text that Python refused, with its strings emptied."""
    for pattern, fix in _FOREIGN:
        if re.search(pattern, code):
            return fix
    for word in re.findall(r"[\w.@$]+", code):
        odd = any(keyword.iskeyword(name) or name[:1].isdigit() for name in word.split(".")[1:])
        outer, _, inner = word.partition(".")
        if odd and outer in ("", HEADERS) and not re.fullmatch(r"\.[0-9]+", word):
            return f"Write {outer}[{quoted(inner)}] for {word}."
        if word not in _OWN_KEYWORDS and (
            any(map(keyword.iskeyword, word.split("."))) or re.match(r"@\w|[0-9]+[a-df-z_]", word)
        ):
            return f"If {quoted(word)} is a field, write field({quoted(word)})."
        if element := re.fullmatch(r"([^\W\d][\w.]*)\.([0-9]+)(\..*)?", word):
            return f"For an element of a list, write {element[1]}[{element[2]}]{element[3] or ''}."
    detail = error.msg if isinstance(error, SyntaxError) else "it holds an invalid character"
    if "never closed" in detail or "unterminated" in detail:
        detail += ". If YAML has cut it short at a # or, inside { }, a comma, put quotes around it"
    return f"Python says: {detail.rstrip('.')}."
