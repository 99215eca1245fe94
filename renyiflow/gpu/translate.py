"""Writes a module of rules out as CUDA C++, so that the rules exist only once.

They use a small part of Python: numbers, groups, named tuples, assignment, `if` and `return`.
`cupyx.jit` has no records, and gives its source out only through private functions.
"""

import ast
import functools
import inspect
from types import ModuleType

_OPERATORS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.USub: "-",
    ast.And: "&&", ast.Or: "||", ast.Eq: "==", ast.Lt: "<", ast.Gt: ">", ast.GtE: ">=",
    ast.Not: "!", ast.BitAnd: "&", ast.BitOr: "|", ast.Mod: "%", ast.FloorDiv: "/",
}  # fmt: skip
_FUNCTIONS = {"min": "fmin", "max": "fmax"}
_TYPES = {"float": "Real", "int": "Index"}


@functools.cache
def to_cuda(module: ModuleType, real: str) -> str:
    """A namespace with the module's float constants, named tuples and functions.

    `real` is the C type that stands for a float.
    """
    constants = {name: value for name, value in vars(module).items() if isinstance(value, float)}
    lines = [f"using Real = {real};", "using Running = RunningOf<Real>;"]
    lines += [
        f"[[maybe_unused]] constexpr Real {name} = {value!r};" for name, value in constants.items()
    ]
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.ImportFrom) and str(node.module).endswith("_rules"):
            home = str(node.module).rpartition(".")[2]
            lines += [
                f"using {home}::{each.name};" for each in node.names if each.name != "Running"
            ]
        elif isinstance(node, ast.ClassDef):
            lines.append(_struct(node))
        elif isinstance(node, ast.FunctionDef):
            lines.append(_function(node))
    return "\n".join([f"namespace {module.__name__.rpartition('.')[2]} {{", *lines, "}"])


def _struct(node: ast.ClassDef) -> str:
    """One that holds only numbers can be loaded from an array of doubles, and saved to one."""
    fields = [each for each in node.body if isinstance(each, ast.AnnAssign)]
    kinds = {ast.unparse(each.target): _type(each.annotation) for each in fields}
    lines = [f"{kind} {name};" for name, kind in kinds.items()]
    if set(kinds.values()) <= {"Real", "Running"}:
        loads = " ".join(f"load({name}, fields[{at}]);" for at, name in enumerate(kinds))
        saves = " ".join(f"fields[{at}] = stored({name});" for at, name in enumerate(kinds))
        lines.append(
            f"template <typename T> __device__ void load_from(const T* fields) {{ {loads} }}"
        )
        lines.append(f"__device__ void save_to(double* fields) const {{ {saves} }}")
    return "\n".join([f"struct {node.name} {{", *lines, "};"])


def _type(annotation: ast.expr | None) -> str:
    assert isinstance(annotation, ast.Name)
    return _TYPES.get(annotation.id, annotation.id)


def _function(node: ast.FunctionDef) -> str:
    parameters = ", ".join(f"{_type(each.annotation)} {each.arg}" for each in node.args.args)
    body = _block(node.body, {each.arg for each in node.args.args})
    return f"__device__ inline {_type(node.returns)} {node.name}({parameters}) {body}"


def _block(statements: list[ast.stmt], outer: set[str]) -> str:
    declared = set(outer)
    return "\n".join(["{", *(_statement(each, declared) for each in statements), "}"])


def _statement(node: ast.stmt, declared: set[str]) -> str:
    match node:
        case ast.Expr(ast.Constant(str())):
            return ""
        case ast.Return(ast.expr() as value):
            return f"return {_expression(value)};"
        case ast.If(test, body, otherwise):
            rest = f" else {_block(otherwise, declared)}" if otherwise else ""
            return f"if ({_expression(test)}) {_block(body, declared)}{rest}"
        case ast.Assign([ast.Name(name)], value):
            keyword = "" if name in declared else "auto "
            declared.add(name)
            return f"{keyword}{name} = {_expression(value)};"
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            # Done one after another, which is the same unless a value reads an earlier target.
            lines, assigned = [], set[str]()
            for target, value in zip(targets, values, strict=True):
                if assigned & {each.id for each in ast.walk(value) if isinstance(each, ast.Name)}:
                    break
                assigned.add(ast.unparse(target))
                lines.append(_statement(ast.Assign([target], value), declared))
            else:
                return " ".join(lines)
    raise NotImplementedError(f"a rule cannot use: {ast.unparse(node)}")


def _expression(node: ast.expr) -> str:
    match node:
        case ast.Constant(float(value)):
            return f"Real({value!r})"
        case ast.Constant(int(value)):
            return repr(value)
        case ast.Name() | ast.Attribute():
            return ast.unparse(node)
        case ast.UnaryOp(operator, operand):
            return f"({_OPERATORS[type(operator)]}{_expression(operand)})"
        case ast.BinOp(left, between, right) | ast.Compare(left, [between], [right]):
            return f"({_expression(left)} {_OPERATORS[type(between)]} {_expression(right)})"
        case ast.BoolOp(joiner, values):
            return f"({f' {_OPERATORS[type(joiner)]} '.join(map(_expression, values))})"
        case ast.IfExp(test, body, otherwise):
            return f"({_expression(test)} ? {_expression(body)} : {_expression(otherwise)})"
        case ast.Call(function, arguments, []):
            name, inside = ast.unparse(function), ", ".join(map(_expression, arguments))
            name = _FUNCTIONS.get(name, name).removeprefix("math").replace(".", "::")
            return f"{name}{{{inside}}}" if name[0].isupper() else f"{name}({inside})"
    raise NotImplementedError(f"a rule cannot use: {ast.unparse(node)}")
