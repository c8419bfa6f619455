"""Seeded C functions that are dense in what the optimiser rewrites.

With -fwrapv they have no undefined behaviour but the odd access out of bounds, and no result
depends on an address.
"""

import random

COMMON = """
struct record { int x; short y; signed char c; int *p; long l; };
struct pair { int a, b; };
union bits { long l; int i; unsigned short h[4]; unsigned char b[8]; struct pair pair; };
union word { int *p; long l; };
int shared[8] = {3, 1, 4, 1, 5, 9, 2, 6}, counter;
static const short fixed[4] = {7, -2, 300, 0};
static int least(int a, int b) { return a < b ? a : b; }
static int halve(int n, int *half) { if (n & 1) return 0; *half = n / 2; return 1; }
static int *either(int c, int *a, int *b) { return c ? a : b; }
static struct pair swapped(struct pair p) { struct pair q = {p.b, p.a}; return q; }
static struct record bumped(struct record r) { r.x++; *r.p += r.y; return r; }
static int gcd(unsigned a, unsigned b) { return b ? gcd(b, a % b) : a; }
static int paths(int n) { return n < 2 ? n : paths(n - 1) + paths(n - 2) + 1; }
NOINLINE static int peek(int *p) { return *p; }
NOINLINE static void poke(int *p, int v) { *p ^= v; counter++; }
"""
_START = """
int i = a, j = 7, k = 0, fuel = 12, t[4] = {a, 2}, e = 5;
unsigned u = b; long l = b; unsigned char c = a; short h = b; unsigned long w = a;
int *heap = malloc(32), *p = shared, *q = heap;
struct record r = {a, 2, 3, &e, b}, s = {0, 0, 0, shared + 1}, *hr = malloc(sizeof r);
struct pair m = {a, 1}; union bits n = {b}; union word v = {heap};
*hr = s;
"""
_PLACES = (
    *("i", "j", "k", "u", "l", "c", "h", "w", "i", "j", "k", "*p", "*q", "*p", "p[1]", "q[1]"),
    *("t[0]", "t[3]", "r.x", "r.y", "r.c", "s.l", "s.x", "*r.p", "*s.p", "hr->x", "hr->l"),
    *("*hr->p", "m.a", "m.b", "n.l", "n.i", "n.h[1]", "n.b[5]", "*v.p", "counter", "shared[1]"),
    *("((char *)q)[1]", "heap[0]"),
)
_TARGETS = ("shared", "shared + 1", "heap", "heap + 1", "t + 2", "p", "q", "&hr->x")
_CONSTANTS = (0, 0, 1, 1, 2, 3, 4, 7, 8, 10, 31, 255, 256, -1, -8, 1000, 0x7FFFFFFF, 1 << 32)
_COPIES = (
    *("r = s;", "s = r;", "*hr = r;", "s = *hr;", "r = bumped(s);", "m = swapped(m);"),
    *("n.pair = m;", "m = n.pair;", "memcpy(&l, p, 8);", "memcpy(q, &l, 8);", "v.p = q;"),
    *("memcpy(&r.p, &p, 8);", "memcpy(&u, n.b + 2, 4);", "memset(&n, 1, 3);", "memset(t, 0, 8);"),
    *("memset(q, 2, 6);", "v.p = shared; v.l += 4;", "memcpy(p, q, 8);", "memset(&r, 0, 7);"),
)


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        # Each function uses a few places often, so that it reads what it has just written.
        self.places = self.random.sample(_PLACES, 9)
        self.targets = self.random.sample(_TARGETS, 3)
        self.labels = 0

    def place(self, depth):
        if depth and self.random.random() < 0.15:
            mask = 7 if self.random.random() < 0.02 else 3
            array = self.random.choice(("t", "shared", "heap", "shared"))
            return f"{array}[({self.expression(depth - 1)}) & {mask}]"
        return self.random.choice(self.places)

    def expression(self, depth=2):
        pick = self.random.choice
        if depth == 0 or self.random.random() < 0.25:
            return f"({pick(_CONSTANTS)})" if self.random.random() < 0.3 else self.place(depth)
        left, right = self.expression(depth - 1), self.expression(depth - 1)
        return pick(
            (
                *[f"({left} {pick('+-*&|^+-')} {right})"] * 4,
                f"({left} {pick(('<<', '>>'))} {pick(('1', '3', '8', f'({right} & 15)'))})",
                f"({left} {pick('/%')} {pick((2, 3, 8, 10, -4, '7u'))})",
                f"({pick(('char', 'unsigned char', 'short', 'unsigned', 'long', '_Bool'))}){left}",
                f"({self.condition(depth - 1)} ? {left} : {right})",
                self.condition(depth - 1),
                pick((f"least({left}, {right})", f"gcd({left} & 63, 24)", f"paths({left} & 3)")),
                pick((f"peek({pick(self.targets)})", f"fixed[{left} & 3]", "fixed[2]")),
            )
        )

    def condition(self, depth=1):
        pick = self.random.choice
        if depth and self.random.random() < 0.35:
            return f"({self.condition(depth - 1)} {pick(('&&', '||'))} {self.condition(depth - 1)})"
        if self.random.random() < 0.3:
            return pick(("(k == 0)", "(k != 0)", "(k == 2)", "(p == q)", "(a < 3)", "(a >= 3)"))
        relation = pick(("<", "<=", "==", "!=", ">", ">="))
        right = pick((self.expression(depth), str(pick(_CONSTANTS))))
        return f"({self.expression(depth)} {relation} {right})"

    def block(self, depth, in_loop=False):
        count = self.random.randint(1, 3)
        return "{ " + " ".join(self.statement(depth, in_loop) for _ in range(count)) + " }"

    def statement(self, depth, in_loop=False):
        if depth and self.random.random() < 0.45:
            return self.compound(depth - 1, in_loop)
        pick = self.random.choice
        target, another = pick(self.targets), pick(self.targets)
        return pick(
            (
                *[f"{self.place(1)} {pick(('=', '=', '+=', '^='))} {self.expression()};"] * 7,
                f"k = {pick((0, 1, 2))};",
                f"{pick(('p', 'q', 'r.p', 'hr->p'))} = {target};",
                f"p = either({self.condition()}, {target}, {another});",
                f"if (halve({self.expression(1)}, &j)) i += j;",
                f"poke({target}, {self.expression(1)});",
                f"poke(&{pick('ik')}, {self.expression(1)});",
                f"{{ int o; if {self.condition(0)} o = i; else poke(&o, k); j += o; }}",
                *[pick(_COPIES)] * 2,
                f"if {self.condition()} {pick(('break', 'continue')) if in_loop else 'k++'};",
                f"if ({self.condition()} && fuel-- > 0) goto label{pick((0, 1))};",
            )
        )

    def compound(self, depth, in_loop):
        kind = self.random.randrange(8)
        if kind < 3:
            otherwise = f" else {self.block(depth, in_loop)}" if kind else ""
            return f"if {self.condition()} {self.block(depth, in_loop)}{otherwise}"
        if kind == 3:
            cases = " ".join(f"case {n}: {self.block(0)} {'break;' * (n % 2)}" for n in range(3))
            return f"switch ({self.random.choice(('k', 'i & 3'))}) {{ {cases} default: k = 1; }}"
        body = self.block(depth, in_loop=True)
        if kind == 4:
            return f"while ({self.condition()} && fuel-- > 0) {body}"
        if kind == 5:
            label = f"label{self.labels}:" if self.labels < 2 else ""
            self.labels += 1
            return f"do {{ {self.statement(0)} {label} {body} }} while (fuel-- > 6);"
        limit = self.random.choice(("2", "4", "(a & 3)"))
        up, down = f"int x = 0; x < {limit}; x++", f"int x = {limit} - 1; x >= 0; x--"
        return (
            f"for ({self.random.choice((up, up, down))}) {{ t[x] += {self.expression(1)}; {body} }}"
        )

    def function(self, name):
        body = [self.statement(3) for _ in range(6)]
        for label in range(self.labels, 2):
            body.insert(self.random.randrange(len(body)), f"label{label}:;")
        total = " ".join(f"sum = sum * 31 + {place};" for place in (*self.places, "t[1]", "e"))
        lines = "\n".join(body)
        return f"long {name}(int a, long b) {{{_START}{lines}\nlong sum = 0; {total} return sum; }}"


def program(seeds):
    """A function `f<seed>(int, long)` for each seed."""
    return COMMON + "\n".join(_Writer(seed).function(f"f{seed}") for seed in seeds)
