"""`where`, `when` and `derive`, evaluated by walking the syntax tree."""

import ast
import functools
import operator

from tests.support.oracle.values import Unusable, lookup, number, rounded

ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
ORDERINGS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
FUNCTIONS = {"abs": abs, "min": min, "max": max, "round": functools.partial(rounded, round)}


def evaluate(source, fields):
    return _value(_parse(source), fields)


@functools.cache
def _parse(source):
    return ast.parse(source.strip(), mode="eval").body


def _value(node, fields):
    match node:
        case ast.Constant():
            return node.value
        case ast.Name() | ast.Attribute():
            return lookup(fields, _path(node))
        case ast.List() | ast.Tuple():
            return [_value(item, fields) for item in node.elts]
        case ast.UnaryOp(op=ast.Not()):
            return not _value(node.operand, fields)
        case ast.UnaryOp(op=ast.USub()):
            return _calculate(operator.neg, [node.operand], fields)
        case ast.BinOp():
            return _calculate(ARITHMETIC[type(node.op)], [node.left, node.right], fields)
        case ast.Call():
            return _calculate(FUNCTIONS[node.func.id], node.args, fields)
        case ast.BoolOp():
            values = [_value(part, fields) for part in node.values]
            decisive = isinstance(node.op, ast.Or)
            return next((value for value in values if bool(value) == decisive), values[-1])
        case ast.Compare():
            values = [_value(part, fields) for part in (node.left, *node.comparators)]
            return all(map(_compare, node.ops, values, values[1:]))
    raise NotImplementedError(ast.dump(node))


def _path(node):
    return node.id if isinstance(node, ast.Name) else f"{_path(node.value)}.{node.attr}"


def _numeric(value):
    try:
        return number(value)
    except Unusable:
        return None


def _calculate(function, nodes, fields):
    operands = [_numeric(_value(node, fields)) for node in nodes]
    try:
        return None if None in operands else function(*operands)
    except ZeroDivisionError:
        return None


def _compare(op, left, right):
    if isinstance(op, ast.In | ast.NotIn):
        if isinstance(right, str):
            found = isinstance(left, str) and left in right
        else:
            found = any(_compare(ast.Eq(), left, item) for item in right or ())
        return found == isinstance(op, ast.In)
    if isinstance(op, ast.Is | ast.IsNot):
        return (left is right) == isinstance(op, ast.Is)
    if isinstance(left, int | float) or isinstance(right, int | float):
        left, right = _numeric(left), _numeric(right)
    if isinstance(op, ast.Eq | ast.NotEq):
        return (left == right) == isinstance(op, ast.Eq)
    try:
        return ORDERINGS[type(op)](left, right)
    except TypeError:
        return False
