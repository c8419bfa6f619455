import random

from iced_x86 import Decoder, FlowControl

from ferrule.x64.assembler import Assembler, Label
from ferrule.x64.registers import RAX


def test_every_jump_lands_on_its_label_whatever_the_distance():
    rng = random.Random(1)
    for _ in range(40):
        a, labels, wanted = Assembler("jumps"), [Label() for _ in range(30)], []
        for number, label in enumerate(labels):
            if rng.random() < 0.2:
                a.align_loop()
            a.place(label)
            a.put("MOV_R32_IMM32", RAX, number)
            for _ in range(rng.randrange(8)):
                wanted.append(min(max(number + rng.randrange(-8, 8), 0), len(labels) - 1))
                a.jump(rng.choice(["MP", "E", "L"]), labels[wanted[-1]])
        decoded = {instruction.ip: instruction for instruction in Decoder(64, a.finish().text)}
        jumps = [i for i in decoded.values() if i.flow_control != FlowControl.NEXT]
        assert [decoded[jump.near_branch_target].immediate32 for jump in jumps] == wanted
        assert {2} < {jump.len for jump in jumps}
