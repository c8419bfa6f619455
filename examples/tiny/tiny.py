"""Tiny: a subset of Python, compiled to Mu and specialised while it runs.

    python examples/tiny/tiny.py [--trace] PROGRAM.py

It has 52-bit integers, floats, fixed-length lists, closures, exceptions and generators. Every value
is a tagref64. docs/languages.md walks through this file.
"""

import ast
import itertools
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from string import Template
from typing import NamedTuple

import ferrule

HOT = 1000  # iterations, after which a loop is specialised
NONE, BOOL, OBJECT = 0, 2, 4  # the tags of refs. True is BOOL + 1
MU_TYPES = {"int": "i64", "float": "double", "bool": "i1", "any": "tagref64"}
HERE = Path(__file__).parent
ARITHMETIC = {ast.Add: "ADD", ast.Sub: "SUB", ast.Mult: "MUL", ast.Div: "DIV"}
ARITHMETIC |= {ast.FloorDiv: "SDIV", ast.Mod: "SREM", ast.BitAnd: "AND", ast.BitXor: "XOR"}
RELATIONS = {ast.Eq: "EQ", ast.NotEq: "NE", ast.Lt: "LT", ast.Gt: "GT"}
RELATIONS |= {ast.LtE: "LE", ast.GtE: "GE"}
fresh = (f"%v{number}" for number in itertools.count()).__next__


class Operand(NamedTuple):
    kind: str
    text: str


def signature(arity):
    return f"(ref<@scope>{' tagref64' * arity}) -> (tagref64)"


def own_nodes(definition):
    """The nodes of a function, without the insides of the functions that it defines."""
    pending = list(definition.body)
    for node in pending:
        yield node
        if not isinstance(node, ast.FunctionDef):
            pending += ast.iter_child_nodes(node)


def hidden(loop, role):
    return f"{role}.{loop.lineno}"


class Function:
    """What is known of a function before any version of it is compiled."""

    def __init__(self, node, outer):
        self.node, self.outer, self.name = node, outer, f"@{node.name}.{node.lineno}"
        self.params = [arg.arg for arg in node.args.args]
        nodes = list(own_nodes(node))
        self.is_generator = any(isinstance(n, ast.Yield) for n in nodes)
        self.loops = [n for n in nodes if isinstance(n, ast.While | ast.For)]
        inner = [n for n in nodes if isinstance(n, ast.FunctionDef)]
        names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        names |= {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ExceptHandler)}
        names -= {name for n in nodes if isinstance(n, ast.Nonlocal) for name in n.names}
        names = {*names, *self.params} - {None}
        shared = {n.id for child in inner for n in ast.walk(child) if isinstance(n, ast.Name)}
        self.captured = sorted(names & shared)  # these live in a scope on the heap
        self.variables = sorted(names - shared) + ["generator.0"] * self.is_generator
        fors = [loop for loop in self.loops if isinstance(loop, ast.For)]
        self.variables += [hidden(loop, role) for loop in fors for role in ("at", "end")]
        # A variable that fails two guards is never unboxed again, and an exception never is.
        self.failures = Counter({n.name: 2 for n in nodes if isinstance(n, ast.ExceptHandler)})
        self.inner = {child: Function(child, self) for child in inner}
        binders = (vars(n) for n in ast.walk(node) if type(vars(n).get("ctx")) is not ast.Load)
        bound = Counter(n.get("id") or n.get("name") or n.get("arg") for n in binders)
        self.never_rebound = {n.name: self.inner[n] for n in inner if bound[n.name] == 1}


class Version:
    """Writes one version of a function. It starts at the top, or at `entry` with all its variables.

    `kinds` says which variables it holds unboxed. If it is None, loops count their iterations.
    """

    def __init__(self, program, function, name, entry=None, kinds=None):
        self.program, self.function, self.name, self.entry = program, function, name, entry
        self.counts = kinds is None
        self.kinds = dict.fromkeys(function.variables, "any") | (kinds or {})
        self.lines, self.cold, self.loops, self.handlers = [], [], [], []
        names = function.variables if entry else function.params
        if function.is_generator and not entry:
            names = [*names, "generator.0"]
        given = {name: Operand("any", fresh()) for name in names}
        params = "".join(f" <tagref64> {operand.text}" for operand in given.values())
        self.emit(f".funcdef {name} <{signature(len(names))}> {{")
        self.emit(f"%entry(<ref<@scope>> %outer{params}):")
        self.scope = "%outer"
        self.values = dict.fromkeys(function.variables, self.tagged(NONE)) | given
        if entry:
            for variable, value in given.items():
                self.values[variable] = self.guarded(variable, value, entry)
            self.jump("%resume")
            self.label(fresh())
        else:
            self.open_scope(given)
        self.block(function.node.body)
        self.emit(f"RET {self.tagged(NONE).text}")
        self.text = "\n".join([*self.lines, *self.cold, "}\n"])

    # Writing Mu.

    def emit(self, line):
        self.lines.append(line)

    def let(self, instruction):
        self.emit(f"{(name := fresh())} = {instruction}")
        return name

    def jump(self, label):
        self.emit(f"BRANCH {label}({' '.join(self.values[name].text for name in self.kinds)})")

    def label(self, label):
        """Every variable is a parameter. The optimiser removes those that do not change."""
        self.values = {name: Operand(kind, fresh()) for name, kind in self.kinds.items()}
        params = (f"<{MU_TYPES[kind]}> {text}" for kind, text in self.values.values())
        self.emit(f"{label}({' '.join(params)}):")

    def unless(self, condition, leave):
        """Carry on if `condition` holds. Otherwise go to a block that `leave` writes."""
        self.emit(f"GUARD {condition} {(other := fresh())}()")
        self.aside(f"{other}():", leave)

    def aside(self, heading, write):
        lines, values = self.lines, dict(self.values)
        self.lines = [heading]
        write()
        self.cold += self.lines
        self.lines, self.values = lines, values

    def either(self, condition, kind, if_true, if_false):
        first, second, joined, result = fresh(), fresh(), fresh(), fresh()
        self.emit(f"BRANCH2 {condition} {first}() {second}()")
        for label, write in (first, if_true), (second, if_false):
            self.emit(f"{label}():")
            self.emit(f"BRANCH {joined}({self.as_kind(kind, write()).text})")
        self.emit(f"{joined}(<{MU_TYPES[kind]}> {result}):")
        return Operand(kind, result)

    def catching(self):
        """The EXC clause of an instruction that may throw, if a `try` surrounds it."""
        if not self.handlers:
            return ""
        label, caught = fresh(), fresh()
        self.aside(f"{label}() [{caught}]:", lambda: self.throw(caught))
        return f" EXC({label}())"

    def throw(self, exception):
        if not self.handlers:
            self.emit(f"THROW {exception}")
            return
        label, name = self.handlers[-1]
        if name:
            self.store(name, self.boxed("void", exception), None)
        self.jump(label)

    # Values.

    def tr64(self, name, *operands):
        return self.let(f"COMMINST @uvm.tr64.{name} ({' '.join(map(str, operands))})")

    def tagged(self, tag, ref="NULL"):
        return Operand("any", self.tr64("from_ref", ref, tag))

    def boxed(self, type_, ref):
        return self.tagged(OBJECT, self.let(f"REFCAST <ref<{type_}> ref<void>> {ref}"))

    def unboxed(self, type_, value):
        """A value of another type stops the program, with a bad-cast or a null-pointer fault."""
        ref = self.tr64("to_ref", self.as_kind("any", value).text)
        return self.let(f"REFCAST <ref<void> ref<{type_}>> {ref}")

    def is_kind(self, kind, value):
        if value.kind != "any":
            return "1" if value.kind == kind else "0"
        return self.tr64("is_fp" if kind == "float" else f"is_{kind}", value.text)

    def as_kind(self, kind, value):
        text = value.text
        match value.kind, kind:
            case "int", "any":
                text = self.tr64("from_int", self.let(f"TRUNC <i64 i52> {text}"))
            case "float", "any":
                text = self.tr64("from_fp", text)
            case "bool", "any":
                return self.tagged(self.let(f"SELECT <i1 i6> {text} {BOOL + 1} {BOOL}"))
            case "any", "int":
                text = self.let(f"SEXT <i52 i64> {self.tr64('to_int', text)}")
            case "any", "float":
                exact = partial(self.as_kind, "int", value)
                return self.either(self.is_kind(kind, value), kind, lambda: self.fp(text), exact)
            case "int", "float":
                text = self.let(f"SITOFP <i64 double> {text}")
            case "any", "bool":
                tagged = partial(self.has_tag, "UGT", value, BOOL)
                number = partial(self.as_kind, "float", value)
                return self.either(self.is_kind("ref", value), "bool", tagged, number)
            case (("int" | "float") as number, "bool"):
                return self.relation("NE", number, text, "0" if number == "int" else "0.0d")
            case _ if value.kind != kind:
                return self.as_kind(kind, self.as_kind("any", value))
        return Operand(kind, text)

    def fp(self, tagged):
        return Operand("float", self.tr64("to_fp", tagged))

    def has_tag(self, op, value, tag):
        return Operand("bool", self.let(f"{op} <i6> {self.tr64('to_tag', value.text)} {tag}"))

    def field(self, type_, ref, index):
        return self.let(f"GETFIELDIREF <{type_} {index}> {self.let(f'GETIREF <{type_}> {ref}')}")

    def element(self, type_, ref, index):
        first = self.let(f"GETVARPARTIREF <{type_}> {self.let(f'GETIREF <{type_}> {ref}')}")
        return self.let(f"SHIFTIREF <tagref64 i64> {first} {index}")

    def put(self, place, value):
        self.emit(f"STORE <tagref64> {place} {self.as_kind('any', value).text}")

    # Variables, and the guards that keep them unboxed.

    def open_scope(self, given):
        if self.function.captured:
            self.scope = self.let(f"NEWHYBRID <@scope i64> {len(self.function.captured)}")
            self.emit(f"STORE <ref<@scope>> {self.field('@scope', self.scope, 0)} %outer")
        for name in given.keys() & set(self.function.captured):
            self.put(self.place_of(name), given[name])

    def home_of(self, name):
        function, scope = self.function, self.scope
        while name not in function.captured:
            if function.captured:
                scope = self.let(f"LOAD <ref<@scope>> {self.field('@scope', scope, 0)}")
            if not (function := function.outer):
                raise SyntaxError(f"{name} is not defined")
        return function, scope

    def place_of(self, name):
        function, scope = self.home_of(name)
        return self.element("@scope", scope, function.captured.index(name))

    def store(self, name, value, resume_at):
        if name in self.kinds:
            self.values[name] = self.guarded(name, value, resume_at)
        else:
            self.put(self.place_of(name), value)

    def guarded(self, name, value, resume_at):
        kind = self.kinds[name]
        if kind not in ("any", value.kind):
            self.values[name] = value
            self.unless(self.is_kind(kind, value), lambda: self.trap(resume_at, name))
        return self.as_kind(kind, value)

    def state(self):
        boxed = (self.as_kind("any", self.values[name]).text for name in self.kinds)
        return " ".join([self.scope, *boxed])

    def trap(self, resume_at, culprit=None):
        """Hand the frame to `Program.on_trap`, which replaces it."""
        name = f"trap{len(self.program.traps)}"
        self.program.traps[name] = self.function, resume_at, culprit
        self.emit(f'[%{name}] TRAP <> KEEPALIVE({self.state()})\nFAULT "unreachable"')

    def resume_point(self, node):
        if node is self.entry:
            self.jump("%resume")
            self.label("%resume")

    # Statements.

    def block(self, statements):
        for node in statements:
            self.statement(node)

    def statement(self, node):
        match node:
            case ast.Assign([ast.Name(name) as target], value):
                self.store(name, self.expression(value), target)
                self.resume_point(target)
            case ast.Assign([ast.Subscript() as target], value):
                stored = self.expression(value)
                self.put(self.item(target), stored)
            case ast.AugAssign(ast.Name() as target, op, value):
                self.statement(ast.Assign([target], ast.BinOp(target, op, value)))
            case ast.If(test, body, otherwise):
                then, other, end = fresh(), fresh(), fresh()
                self.emit(f"BRANCH2 {self.expression(test, 'bool').text} {then}() {other}()")
                before = self.values
                for label, statements in (then, body), (other, otherwise):
                    self.emit(f"{label}():")
                    self.values = dict(before)
                    self.block(statements)
                    self.jump(end)
                self.label(end)
            case ast.While(orelse=[]) | ast.For(target=ast.Name(), orelse=[]):
                self.loop(node)
            case ast.Break() | ast.Continue():
                self.jump(self.loops[-1][isinstance(node, ast.Break)])
                self.label(fresh())
            case ast.Return(value):
                self.emit(f"RET {self.expression(value or ast.Constant(None), 'any').text}")
                self.label(fresh())
            case ast.Raise(ast.Call(ast.Name("Exception"), [argument])):
                self.throw(self.tr64("to_ref", self.new_list([argument]).text))
                self.label(fresh())
            case ast.Try(body, [ast.ExceptHandler(ast.Name("Exception"), name, handler)], [], []):
                caught, end = fresh(), fresh()
                self.handlers.append((caught, name))
                self.block(body)
                self.handlers.pop()
                self.jump(end)
                self.label(caught)
                self.block(handler)
                self.jump(end)
                self.label(end)
            case ast.FunctionDef(name):
                inner, closure = self.function.inner[node], self.let("NEW <@closure>")
                cast = f"funcref<{signature(len(inner.params))}> funcref<() -> ()>"
                code = self.let(f"REFCAST <{cast}> {inner.name}")
                self.emit(f"STORE <funcref<() -> ()>> {self.field('@closure', closure, 0)} {code}")
                self.emit(f"STORE <ref<@scope>> {self.field('@closure', closure, 1)} {self.scope}")
                self.store(name, self.boxed("@closure", closure), node)
                self.resume_point(node)
            case ast.Expr(ast.Yield(value)):
                item = self.expression(value, "any").text
                generator = self.unboxed("@generator", self.values["generator.0"])
                resumer = self.let(f"LOAD <stackref> {self.field('@generator', generator, 1)}")
                self.emit(f"SWAPSTACK {resumer} RET_WITH <> PASS_VALUES <i1 tagref64> (1 {item})")
            case ast.Expr(ast.Constant()) | ast.Nonlocal() | ast.Pass():
                pass
            case ast.Expr(value):
                self.expression(value)
            case _:
                raise SyntaxError(f"line {node.lineno}: Tiny has no such statement")

    def loop(self, node):
        head, end, at, limit = fresh(), fresh(), hidden(node, "at"), hidden(node, "end")
        match node:
            case ast.For(iter=ast.Call(ast.Name("range"), [*start, stop])) if len(start) < 2:
                self.store(at, self.expression(start[0] if start else ast.Constant(0), "int"), None)
                self.store(limit, self.expression(stop, "int"), None)
            case ast.For():
                self.store(at, self.expression(node.iter, "any"), None)
                limit = None
        self.jump(head)
        self.label(head)
        self.resume_point(node)
        if self.counts:
            self.count(node)
        if isinstance(node, ast.While):
            self.unless(self.expression(node.test, "bool").text, lambda: self.jump(end))
        else:
            item = self.next_number(at, limit, end) if limit else self.next_yielded(at, end)
            self.store(node.target.id, item, node.target)
            self.resume_point(node.target)
        self.loops.append((head, end))
        self.block(node.body)
        self.loops.pop()
        self.jump(head)
        self.label(end)

    def next_number(self, at, limit, end):
        number, stop = (self.as_kind("int", self.values[name]) for name in (at, limit))
        self.unless(self.let(f"SLT <i64> {number.text} {stop.text}"), lambda: self.jump(end))
        self.store(at, Operand("int", self.let(f"ADD <i64> {number.text} 1")), None)
        return number

    def next_yielded(self, at, end):
        generator, more, item = self.unboxed("@generator", self.values[at]), fresh(), fresh()
        stack = self.let(f"LOAD <stackref> {self.field('@generator', generator, 0)}")
        self.unless(self.let(f"NE <stackref> {stack} NULL"), lambda: self.jump(end))
        here = self.let("COMMINST @uvm.current_stack")
        self.emit(f"STORE <stackref> {self.field('@generator', generator, 1)} {here}")
        swap = f"SWAPSTACK {stack} RET_WITH <i1 tagref64> PASS_VALUES <> ()"
        self.emit(f"({more} {item}) = {swap}{self.catching()}")
        self.unless(more, lambda: self.jump(end))
        return Operand("any", item)

    def count(self, loop):
        """Once a loop is hot, leave for its specialised version, or trap to have that made."""
        type_ = signature(len(self.kinds))

        def leave():
            fast = self.let(f"LOAD <funcref<{type_}>> @fast.{loop.lineno}")
            self.unless(self.let(f"NE <funcref<{type_}>> {fast} NULL"), lambda: self.trap(loop))
            self.emit(f"TAILCALL <{type_}> {fast} ({self.state()})")

        trips = self.let(f"ADD <i64> {self.let(f'LOAD <i64> @trips.{loop.lineno}')} 1")
        self.emit(f"STORE <i64> @trips.{loop.lineno} {trips}")
        self.unless(self.let(f"SLT <i64> {trips} {HOT}"), leave)

    # Expressions.

    def expression(self, node, kind=None):
        value = self.evaluate(node)
        return self.as_kind(kind or value.kind, value)

    def evaluate(self, node):
        match node:
            case ast.Constant(None):
                return self.tagged(NONE)
            case ast.Constant(bool(truth)):
                return Operand("bool", str(int(truth)))
            case ast.Constant(int(number)) if number < 2**51:
                return Operand("int", str(number))
            case ast.Constant(float(number)):
                return Operand("float", f"{number:.17e}d")
            case ast.Name(name) if name in self.kinds:
                return self.values[name]
            case ast.Name(name):
                return Operand("any", self.let(f"LOAD <tagref64> {self.place_of(name)}"))
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                return self.numeric(self.arithmetic, ARITHMETIC[type(op)], left, right, "any")
            case ast.Compare(left, [ast.Is()], [ast.Constant(None)]):
                value = self.expression(left, "any")
                tagged, number = partial(self.has_tag, "EQ", value, NONE), Operand("bool", "0")
                return self.either(self.is_kind("ref", value), "bool", tagged, lambda: number)
            case ast.Compare(left, [op], [right]) if type(op) in RELATIONS:
                return self.numeric(self.relation, RELATIONS[type(op)], left, right, "bool")
            case ast.List(items):
                return self.new_list(items)
            case ast.Subscript():
                return Operand("any", self.let(f"LOAD <tagref64> {self.item(node)}"))
            case ast.Attribute(exception, "args"):
                return self.expression(exception)
            case ast.Call(ast.Name("len"), [items]):
                items = self.unboxed("@list", self.expression(items))
                return Operand("int", self.let(f"GETLENGTH <@list> {items}"))
            case ast.Call(ast.Name("print"), [argument]):
                printed = self.expression(argument, "any").text
                self.emit(f"CALL <(tagref64) -> ()> @print ({printed})")
                return self.tagged(NONE)
            case ast.Call(callee, arguments, []):
                return self.call(callee, arguments)
        raise SyntaxError(f"line {node.lineno}: Tiny has no such expression")

    def numeric(self, rule, op, left, right, mixed_kind):
        """Apply `rule` to two ints or two floats, testing only the kinds that are not known."""
        operands = self.expression(left), self.expression(right)
        kinds = {operand.kind for operand in operands}

        def on(kind):
            return rule(op, kind, *(self.as_kind(kind, operand).text for operand in operands))

        if (kinds == {"int"} and op != "DIV") or op in ("SDIV", "SREM", "AND", "XOR"):
            return on("int")
        if "float" in kinds or op == "DIV":
            return on("float")
        are_ints = self.let(f"AND <i1> {' '.join(self.is_kind('int', each) for each in operands)}")
        return self.either(are_ints, mixed_kind, lambda: on("int"), lambda: on("float"))

    def arithmetic(self, op, kind, left, right):
        if kind == "float":
            return Operand(kind, self.let(f"F{op} <double> {left} {right}"))
        if op == "MUL":
            result, overflowed = fresh(), fresh()
            self.emit(f"({result} {overflowed}) = SMULO <i64> {left} {right}")
            self.unless(self.let(f"XOR <i1> {overflowed} 1"), self.overflow)
        else:
            result = self.let(f"{op} <i64> {left} {right}")
        if op in ("ADD", "SUB", "MUL"):
            biased = self.let(f"ADD <i64> {result} {2**51}")
            self.unless(self.let(f"ULT <i64> {biased} {2**52}"), self.overflow)
        elif op in ("SDIV", "SREM"):  # Python rounds down
            rest = self.let(f"SREM <i64> {left} {right}")
            sign = self.let(f"OR <i64> {self.let(f'ASHR <i64> {right} 63')} 1")
            too_high = self.let(f"SLT <i64> {self.let(f'MUL <i64> {rest} {sign}')} 0")
            moved = self.let(f"ADD <i64> {result} {right if op == 'SREM' else -1}")
            result = self.let(f"SELECT <i1 i64> {too_high} {moved} {result}")
        return Operand(kind, result)

    def overflow(self):
        self.emit('FAULT "bad-argument"')

    def relation(self, op, kind, left, right):
        if kind == "int":
            op = op if op in ("EQ", "NE") else f"S{op}"
        else:
            op = "FUNE" if op == "NE" else f"FO{op}"
        return Operand("bool", self.let(f"{op} <{MU_TYPES[kind]}> {left} {right}"))

    def new_list(self, items):
        values = [self.expression(item) for item in items]
        made = self.let(f"NEWHYBRID <@list i64> {len(values)}")
        for index, value in enumerate(values):
            self.put(self.element("@list", made, index), value)
        return self.boxed("@list", made)

    def item(self, node):
        items = self.unboxed("@list", self.expression(node.value))
        return self.element("@list", items, self.expression(node.slice, "int").text)

    def call(self, callee, arguments):
        """The VM checks the function's signature, and so the number of arguments."""
        type_, known = signature(len(arguments)), None
        if isinstance(callee, ast.Name) and callee.id not in self.kinds:
            home, scope = self.home_of(callee.id)
            known = home.never_rebound.get(callee.id)
        if known and len(known.params) == len(arguments):
            code = known.name
        else:
            closure = self.unboxed("@closure", self.expression(callee))
            code = self.let(f"LOAD <funcref<() -> ()>> {self.field('@closure', closure, 0)}")
            code = self.let(f"REFCAST <funcref<() -> ()> funcref<{type_}>> {code}")
            scope = self.let(f"LOAD <ref<@scope>> {self.field('@closure', closure, 1)}")
        args = " ".join([scope, *(self.expression(each, "any").text for each in arguments)])
        return Operand("any", self.let(f"CALL <{type_}> {code} ({args}){self.catching()}"))


def generator_text(function):
    name, arity = function.name, len(function.params)
    types = " ".join(["ref<@scope>", *["tagref64"] * arity])
    args = " ".join(f"%{n}" for n in range(arity + 1))
    params = " ".join(f"<{type_}> %{n}" for n, type_ in enumerate(types.split()))
    template = Template((HERE / "generator.uir.in").read_text())
    return template.substitute(name=name, types=types, args=args, params=params, object=OBJECT)


class Program:
    def __init__(self, source, output=print, trace=lambda event: None):
        self.trace, self.traps, self.continuations = trace, {}, {}
        module = ast.parse("def module(): pass").body[0]
        module.body, module.lineno = ast.parse(source).body, 0
        functions, text = [Function(module, None)], ""
        for function in functions:
            functions += function.inner.values()
            text += generator_text(function) if function.is_generator else ""
            text += Version(self, function, function.name + ".body" * function.is_generator).text
            for loop in function.loops:
                line, fast = loop.lineno, signature(len(function.variables))
                text += f".global @trips.{line} <i64>\n.global @fast.{line} <funcref<{fast}>>\n"
        self.vm = ferrule.Client(on_trap=self.on_trap)
        self.vm.load((HERE / "prelude.uir").read_text(), "prelude.uir")
        self.vm.load(text)
        self.vm.bind("@print", lambda value: output(shown(value)))
        self.run = self.vm.function("@main")

    def on_trap(self, trap):
        """Replace the frame that trapped by one of another version, which starts where it was."""
        function, entry, culprit = self.traps[trap.frame.instruction.rpartition(".")[2]]
        _, *values = trap.frame.keep_alives
        if culprit:
            self.trace(f"line {entry.lineno}: {culprit} changed its type; falling back")
            function.failures[culprit] += 1
            for loop in function.loops:
                self.vm.cell(f"@fast.{loop.lineno}").value = None
            if entry not in self.continuations:
                self.continuations[entry] = self.compile(function, entry, None)
            version = self.continuations[entry]
        else:
            kinds = {
                name: type(value).__name__
                for name, value in zip(function.variables, values, strict=True)
                if isinstance(value, int | float) and function.failures[name] < 2
            }
            self.trace(f"line {entry.lineno}: hot; specialising for {kinds}")
            version = self.compile(function, entry, kinds)
            self.vm.cell(f"@fast.{entry.lineno}").value = self.vm.reference(version)
        _, caller = itertools.islice(self.vm.frames(trap.stack), 2)
        self.vm.pop_frames_to(caller)
        self.vm.push_frame(trap.stack, version)
        return ferrule.Resume(trap.stack, trap.frame.keep_alives)

    def compile(self, function, entry, kinds):
        version = Version(self, function, f"{function.name}.{fresh()[1:]}", entry, kinds)
        self.vm.load(version.text)
        return version.name


def shown(value):
    if not isinstance(value, tuple):
        return value
    return {NONE: None, BOOL: False, BOOL + 1: True}.get(value[1], "<object>")


if __name__ == "__main__":
    *flags, path = sys.argv[1:] or sys.exit(__doc__)
    tracing = {"trace": lambda event: print(event, file=sys.stderr)} if "--trace" in flags else {}
    try:
        Program(Path(path).read_text(), **tracing).run()
    except (OSError, SyntaxError, ferrule.FerruleError) as error:
        sys.exit(f"{path}: {error}")
