"""The collector against a Python graph, on the simulated arena."""

from collections import Counter
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support.model_heap import BOX, BYTES, CELLS, MIXED, PAIR, RECORDS, REFS, WIDE, Model
from support.simulated_arena import STACK_WORDS

from ferrule.runtime.gc import trace, verify
from ferrule.runtime.gc.amc.segments import amc

TRANSITIONS = {
    *("Mobile -> Board", "Mobile -> Stuck", "Board -> Mobile", "Stuck -> Mobile"),
    *("Mobile -> free", "rescan"),
}
SHAPES = [
    *[(PAIR, 0)] * 4,
    *[(MIXED, 0)] * 3,
    *((BOX, 0), (WIDE, 0), (REFS, 0), (REFS, 9), (RECORDS, 1), (RECORDS, 7), (RECORDS, 20)),
    *((BYTES, 0), (BYTES, 13), (BYTES, 30_000), (BYTES, 70_000)),
]
WAYS = ["base", "inside", "end", "header", "tagged", "shadow"]
# Hypothesis favours small numbers, but here every bit decides something.
choices = st.integers(0, 1 << 16).map(lambda seed: Random(seed).getrandbits(24))


def pick(items, choice):
    items = list(items)
    return items[choice % len(items)] if items else None


def heap_machine(simulate, reached, with_mu):
    class Heap(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.model = Model(simulate(), reached)

        def live(self, choice, is_c=(False, True)):
            return pick((n for n in self.model.known if not n.is_dead and n.is_c in is_c), choice)

        def store(self, source, choice, target):
            """Into any slot of `source` that can hold `target`. Gives whether there was one."""
            fits = {"ref", "weakref", "tagref64"} if target and not target.is_c else None
            offsets = [at for at, kind in sorted(source.kinds.items()) if not fits or kind in fits]
            if offsets:
                self.model.link(source, pick(offsets, choice), target)
            return bool(offsets)

        def keep(self, node, choice):
            source = self.live(choice >> 2)
            if choice % 4 == 0:
                self.model.hold(choice // 4 % STACK_WORDS, node, pick(WAYS, choice >> 5))
            elif choice % 4 == 1 or not source or not self.store(source, choice >> 8, node):
                self.model.link(self.model.cells, 8 * (choice // 4 % CELLS), node)

        @precondition(lambda _: with_mu)
        @rule(shapes=st.lists(st.sampled_from(SHAPES), min_size=1, max_size=5), choice=choices)
        def allocate_a_chain(self, shapes, choice):
            """Each object refers to the one before, which is the order that makes boards rescan."""
            previous = self.live(choice)
            for shape in shapes:
                node = self.model.new(*shape)
                self.store(node, choice >> 3, previous)
                previous = node
            self.keep(node, choice)

        @rule(size=st.sampled_from([24, 31, 200, 5000, 40_000]), choice=choices)
        def malloc(self, size, choice):
            self.keep(self.model.malloc(size), choice)

        @rule(source=choices, slot=choices, referent=choices, is_null=st.booleans())
        def link(self, source, slot, referent, is_null):
            node = None if is_null else pick(self.model.known, referent)
            self.store(self.live(source) or self.model.cells, slot, node)

        @rule(node=choices, choice=choices)
        def move_a_root(self, node, choice):
            self.keep(pick([None, *self.model.known], node), choice & ~2)

        @rule(node=choices, action=st.sampled_from(["free", "free", "expose"]))
        def act_on_a_c_object(self, node, action):
            if found := self.live(node, is_c=[True]):
                getattr(self.model, action)(found)

        @rule(node=choices, action=st.sampled_from(["hash", "watch"]))
        def act_on_a_mu_object(self, node, action):
            if found := self.live(node, is_c=[False]):
                getattr(self.model, action)(found)

        @rule()
        def take_finalised(self):
            self.model.take_finalised()

        @rule(kind=st.sampled_from([trace.MINOR, trace.QUICK, trace.FULL, trace.IN_PLACE]))
        def collect(self, kind):
            self.model.collect(kind)

        @rule(
            kind=st.sampled_from([trace.MINOR, trace.FULL]),
            fail_from=st.integers(0, 6),
            has_boards=st.booleans(),
        )
        def collect_short_of_memory(self, kind, fail_from, has_boards):
            self.model.collect(kind, fail_from, has_boards)

        @invariant()
        def agrees_with_the_graph(self):
            self.model.compare()

        def teardown(self):
            self.model.collect(trace.FULL)
            verify.verify()

    return Heap


def explore(simulate, examples, with_mu):
    reached = Counter()
    run_state_machine_as_test(
        heap_machine(simulate, reached, with_mu),
        settings=settings(
            max_examples=examples,
            stateful_step_count=40,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
    return set(+reached)


@pytest.mark.parametrize("examples", [50, pytest.param(600, marks=pytest.mark.shared)])
def test_heap_agrees_with_a_python_graph(simulate, examples):
    assert explore(simulate, examples, with_mu=True) >= TRANSITIONS


def test_c_alone_agrees_too_and_has_quick_collections(simulate):
    assert "quick" in explore(simulate, 25, with_mu=False)


def build_a_tangle(model):
    """Two generations and several segments, with nails, weak slots and a backward list."""
    old = model.new(MIXED)
    model.link(model.cells, 0, old)
    model.collect(trace.MINOR)
    model.collect(trace.MINOR)
    previous = model.malloc(32)
    for shape in [(PAIR,), (PAIR,), (RECORDS, 7), (MIXED,), (RECORDS, 7), (RECORDS, 7), (PAIR,)]:
        node = model.new(*shape)
        model.link(node, max(at for at in node.kinds if node.kinds[at] == "ref"), previous)
        model.hash(node)
        previous = node
        if shape == (MIXED,):
            model.link(node, 8, model.new(PAIR))
            model.link(node, 16, model.new(BYTES, 5))
            model.hold(0, node, "inside")
    model.link(old, 32, previous)
    model.link(old, 8, previous)
    model.watch(model.new(BOX))


@pytest.mark.parametrize("kind", [trace.MINOR, trace.FULL])
def test_a_collection_survives_failure_at_every_copy_and_board(simulate, kind):
    reached = Counter()
    for fail_from in range(100):
        model = Model(simulate(), reached)
        build_a_tangle(model)
        model.collect(kind, fail_from)
        verify.verify()
        if not amc.in_emergency:
            break
        model.collect(trace.FULL)
    assert 10 < fail_from == model.requests
    assert set(+reached) >= TRANSITIONS
