"""spawn.h. Changes to its two structures are locked, since glibc does not expect races on them."""

from ferrule.runtime.libc import handles
from ferrule.runtime.libc.handles import HANDLES
from ferrule.runtime.libc.memory import new_object
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import Pointer

wrap(
    """
int posix_spawn(out[int]?, str, ACTIONS?, ATTRIBUTES?, strs, strs?) processes locked
int posix_spawnp(out[int]?, str, ACTIONS?, ATTRIBUTES?, strs, strs?) processes locked
int posix_spawn_file_actions_addopen(ACTIONS, int, str, int, uint) locked
int posix_spawn_file_actions_addclose(ACTIONS, int) locked
int posix_spawn_file_actions_adddup2(ACTIONS, int, int) locked
int posix_spawn_file_actions_addchdir_np(ACTIONS, str) locked
int posix_spawnattr_getflags(ATTRIBUTES, out[2])
int posix_spawnattr_setflags(ATTRIBUTES, ushort)
int posix_spawnattr_getpgroup(ATTRIBUTES, out[int])
int posix_spawnattr_setpgroup(ATTRIBUTES, int)
int posix_spawnattr_getsigmask(ATTRIBUTES, out[sigset_t])
int posix_spawnattr_setsigmask(ATTRIBUTES, in[sigset_t])
int posix_spawnattr_getsigdefault(ATTRIBUTES, out[sigset_t])
int posix_spawnattr_setsigdefault(ATTRIBUTES, in[sigset_t])
""".replace("ACTIONS", "posix_spawn_file_actions_t").replace("ATTRIBUTES", "posix_spawnattr_t")
)


def _define_lifetime(stem: str) -> None:
    kind = HANDLES[f"{stem}_t"]
    initialise = checked(f"int {stem}_init(long)")

    @by_hand(f"int {stem}_init(out[{kind.size}])")
    def create(structure: Pointer) -> int:
        state = new_object(kind.size)
        initialise(state.address)
        kind.embed(structure, state)
        return 0

    @by_hand(f"int {stem}_destroy({kind.name}) frees")
    def destroy(structure: Pointer) -> int:
        return handles.close(kind.find(structure))


_define_lifetime("posix_spawn_file_actions")
_define_lifetime("posix_spawnattr")
