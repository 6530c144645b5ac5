"""From a model's text to its statements. Python's parser only gives the trees; nothing is run."""

import ast
import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from probserve.errors import InvalidInput, TooLarge, clipped

MODEL, LEVELS = "model", "levels"
_TOKEN = re.compile(
    r"(?P<gap>[^\S\r\n]+|\ufeff|\#[^\r\n]*)|(?P<newline>\r\n?|\n)"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?![\w.]))"
    r"|(?P<name>[^\W\d]\w*(?:\.\w+)*|`[^`\r\n]+`)"
    r"|(?P<other>%\*%|//|&&?|\|\|?|[\w.]+)|(?P<symbol>\*\*|[<>=!]=|[-+*/%@<>=~,;()\[\]])|.",
    re.DOTALL,
)
_INSTEAD = {
    "^": "For a power, write **.",
    "%*%": "For a matrix product, write @.",
    "//": "A comment starts with #.",
    ":": "There are no slices. Choose elements as b[0], or by an index in data.",
    "\N{MINUS SIGN}": "Write a plain -.",
    **dict.fromkeys(("&", "&&", "and"), "Write logical_and(a, b)."),
    **dict.fromkeys(("|", "||", "or"), "Write logical_or(a, b)."),
    **dict.fromkeys(("!", "not"), "Write x == 0."),
    **dict.fromkeys(("if", "else", "?"), "Write where(test, a, b)."),
    "for": "There are no loops: a statement applies to whole vectors.",
}
_CLOSING = {"(": ")", "[": "]"}
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Subscript)
_TREE_LEVELS_A_BRACKET = 4
_FORMS = "A statement is `parameter name`, `name = expression` or `data ~ distribution(...)`."


def mistake(where: ast.expr | int, complaint: str, blamed: str = MODEL) -> InvalidInput:
    line = where if isinstance(where, int) else where.lineno
    return InvalidInput(f"Line {line}: {complaint}", field=blamed)


def levels_key(name: str) -> str:
    """A table gives data of this name, as long as that column has labels."""
    return f"{LEVELS}({name})"


def too_deep() -> TooLarge:
    return TooLarge("The model is nested too deeply. Give its parts names.", field=MODEL)


class Token(NamedTuple):
    kind: str
    text: str
    line: int


class Declaration(NamedTuple):
    name: str
    line: int
    length: ast.expr | None
    low: float
    high: float


class Statement(NamedTuple):
    left: ast.expr
    sign: str  # = or ~
    right: ast.expr


@dataclass(eq=False)
class Source:
    """What the text alone shows. Each name has the line on which it first stands."""

    parameters: dict[str, Declaration] = field(default_factory=dict)
    statements: list[Statement] = field(default_factory=list)
    assigned: dict[str, int] = field(default_factory=dict)
    data: dict[str, int] = field(default_factory=dict)
    trees: list[ast.expr] = field(default_factory=list)  # all, with those within them
    levels: list[str] = field(default_factory=list)  # the keys of those that it asks for
    nesting: int = 0

    def line_of(self, name: str) -> int | None:
        """That of its definition, if it has one."""
        return self.parameters[name].line if name in self.parameters else self.assigned.get(name)

    def counted(self) -> Iterator[tuple[ast.expr, str]]:
        """Each levels(), and the name in it."""
        for tree in self.trees:
            match tree:
                case ast.Call(ast.Name("levels"), [ast.Name(column)]):
                    yield tree, column

    @functools.cached_property
    def operations(self) -> int:
        return sum(isinstance(each, _OPERATIONS) for each in self.trees)


@functools.lru_cache(16)
def parse(text: str) -> Source:
    source = Source()
    for tokens in _statements(text, source):
        signs = [at for at, depth in _depths(tokens) if not depth and tokens[at].text in "=~"]
        line = tokens[0].line
        if tokens[0].text == "parameter" and signs[:1] != [1]:
            if signs:
                advice = "Give a prior a line of its own, and a start in parameters."
                raise mistake(line, f"A parameter takes no {tokens[signs[0]].text}. {advice}")
            declaration = _declaration(_tree(tokens[1:], line, source))
            _define(source, declaration.name, line)
            source.parameters[declaration.name] = declaration
            continue
        if len(signs) != 1:
            is_from_r = [each.text for each in tokens[1:3]] == ["<", "-"]
            raise mistake(line, "To assign, write = and not <-." if is_from_r else _FORMS)
        left, right = (_tree(t, line, source) for t in (tokens[: signs[0]], tokens[signs[0] + 1 :]))
        source.statements.append(Statement(left, sign := tokens[signs[0]].text, right))
        if sign == "=":
            if not isinstance(left, ast.Name):
                raise mistake(line, f"Only a name may stand left of =. {_FORMS}")
            _define(source, left.id, line)
            source.assigned[left.id] = line
    if not source.statements:
        raise InvalidInput(f"The model has nothing to compute. {_FORMS}", field=MODEL)
    called = set()
    for tree in source.trees:  # a call comes before its name
        if isinstance(tree, ast.Call):
            called.add(tree.func)
        elif isinstance(tree, ast.Name) and tree not in called and not source.line_of(tree.id):
            source.data.setdefault(tree.id, tree.lineno)
    source.levels += dict.fromkeys(levels_key(column) for _, column in source.counted())
    return source


def _define(source: Source, name: str, line: int) -> None:
    if earlier := source.line_of(name):
        raise mistake(line, f"{clipped(name)} is already defined on line {earlier}. Rename one.")


def _depths(tokens: list[Token]) -> Iterator[tuple[int, int]]:
    """Each symbol's place, and how many brackets are open there."""
    depth = 0
    for at, token in enumerate(tokens):
        if token.kind == "symbol":
            depth += (token.text in "([") - (token.text in ")]")
            yield at, depth


def _statements(text: str, source: Source) -> Iterator[list[Token]]:
    tokens, opened, line = list[Token](), list[Token](), 1
    for match in _TOKEN.finditer(text + "\n"):
        token = Token(match.lastgroup or "other", match[0], line)
        line += token.kind == "newline"
        if token.kind == "other" or token.text in _INSTEAD:
            usual = "Put a name that has other characters in backticks, and write 2 * x for 2x."
            advice = _INSTEAD.get(token.text, usual)
            raise mistake(line, f"'{clipped(token.text)}' cannot stand in a model. {advice}")
        if (token.kind == "newline" or token.text == ";") and not opened:
            yield from [tokens] if tokens else ()
            tokens = []
        elif token.kind not in ("gap", "newline"):
            tokens.append(token)
        if token.text in _CLOSING:
            opened.append(token)
            source.nesting = max(source.nesting, len(opened))
        elif token.text in (")", "]") and (not opened or _CLOSING[opened.pop().text] != token.text):
            raise mistake(line, f"This {token.text} matches no bracket before it.")
    if opened:
        raise mistake(opened[-1].line, f"This {opened[-1].text} is never closed.")


def _tree(tokens: list[Token], line: int, source: Source) -> ast.expr:
    """The parser is shown stand-ins, so that `lambda` or `Sepal.Length` can be a name."""
    if not tokens:
        raise mistake(line, f"The statement is not complete. {_FORMS}")
    words, last = [], tokens[0].line
    for at, token in enumerate(tokens):
        word = token.text if token.kind == "symbol" else f"_{at}"
        words.append("\n" * (token.line - last) + word)
        last = token.line
    try:
        root = ast.parse(f"({' '.join(words)})", mode="eval").body
    except (RecursionError, MemoryError):
        raise too_deep() from None
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise too_deep() from None
        advice = "Look for a missing operator or comma. To go on in the next line, use brackets."
        at = min(tokens[0].line + (error.end_lineno or 1) - 1, last)
        raise mistake(at, f"This is not a whole expression. {advice}") from None

    def restored(tree: ast.AST) -> ast.AST:
        if isinstance(tree, ast.expr | ast.keyword):
            tree.lineno += tokens[0].line - 1
        if isinstance(tree, ast.keyword) and tree.arg:
            tree.arg = tokens[int(tree.arg[1:])].text
        if not isinstance(tree, ast.Name):
            return tree
        token = tokens[int(tree.id[1:])]
        if token.kind == "number":
            return ast.Constant(float(token.text), lineno=token.line)
        return ast.Name(token.text.strip("`"), lineno=token.line)

    whole = restored(root)
    pending = [(whole, 0)]
    while pending:
        tree, depth = pending.pop()
        source.trees += [tree] if isinstance(tree, ast.expr) else []
        source.nesting = max(source.nesting, depth // _TREE_LEVELS_A_BRACKET)
        children = []
        for name, child in ast.iter_fields(tree):
            if isinstance(child, list | ast.AST):
                own = [*map(restored, child if isinstance(child, list) else [child])]
                setattr(tree, name, own if isinstance(child, list) else own[0])
                is_chain = isinstance(tree, ast.BinOp) and name == "left"  # a + b + c is flat
                children += [(each, depth + (not is_chain)) for each in own]
        pending += reversed(children)
    assert isinstance(whole, ast.expr)
    return whole


def number_in(tree: ast.expr) -> float | None:
    match tree:
        case ast.Constant(float(number)) | ast.UnaryOp(ast.UAdd(), ast.Constant(float(number))):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(float(number))):
            return -number
    return None


def _declaration(tree: ast.expr) -> Declaration:
    signs = tree.ops if isinstance(tree, ast.Compare) else []
    parts = [tree.left, *tree.comparators] if isinstance(tree, ast.Compare) else [tree]
    if signs and all(isinstance(each, ast.Gt | ast.GtE) for each in signs):
        parts.reverse()
    elif not all(isinstance(each, ast.Lt | ast.LtE) for each in signs):
        parts = []
    numbers = [*map(number_in, parts)]
    if numbers.count(None) == 1 and (at := numbers.index(None)) <= 1 and len(parts) - at <= 2:
        ends = [-math.inf] * (not at) + [n for n in numbers if n is not None] + [math.inf]
        low, high = ends[:2]
        if not low < high:
            raise mistake(tree, "No number lies between these bounds.")
        match parts[at]:
            case ast.Name(name):
                return Declaration(name, tree.lineno, None, low, high)
            case ast.Subscript(ast.Name(name), length):
                return Declaration(name, tree.lineno, length, low, high)
    raise mistake(
        tree,
        "Declare one parameter at a time, with numbers as its bounds: `parameter b[4]`, "
        "`parameter sigma > 0` or `parameter 0 < w < 1`.",
    )
