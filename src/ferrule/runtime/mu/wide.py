"""The lock that makes accesses of more than a word atomic. A fault within it releases it."""

from __future__ import annotations

from ferrule.lower import services
from ferrule.runtime.system import implements, static
from ferrule.runtime.threads import Lock

_lock = static(Lock)


@implements(services.LOCK_WIDE)
def lock_wide() -> None:
    _lock.acquire()


@implements(services.UNLOCK_WIDE)
def unlock_wide() -> None:
    _lock.release()
