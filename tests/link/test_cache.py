import os
import threading
import time

import pytest

from ferrule.link import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE", str(tmp_path / "a cache é"))
    return tmp_path / "a cache é"


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_keys_tell_parts_apart():
    assert len({cache.key("ab", "c"), cache.key("a", "bc"), cache.key("abc"), cache.key()}) == 4


def test_entries_are_private_and_made_once(folder):
    made = []

    def make():
        made.append(1)
        time.sleep(0.05)
        return b"code"

    threads = [threading.Thread(target=cache.remember, args=("a1", make)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (made, cache.get("a1")) == ([1], b"code")
    assert all(not path.stat().st_mode & 0o077 for path in folder.rglob("*"))


@pytest.mark.parametrize("damage", [lambda d: d[:-1], lambda d: b"", lambda d: d[:-1] + b"?"])
def test_damage_is_a_miss_and_is_repaired(folder, damage):
    cache.put("a1", b"code")
    (path,) = entries(folder)
    path.write_bytes(damage(path.read_bytes()))
    assert cache.remember("a1", lambda: b"again") == cache.get("a1") == b"again"


def test_a_folder_that_others_can_write_is_not_used(folder):
    cache.put("a1", b"code")
    next(folder.iterdir()).chmod(0o777)
    assert cache.get("a1") is None
    assert cache.remember("a1", lambda: b"fresh") == b"fresh"


def test_an_unusable_folder_only_costs_time(folder):
    folder.write_text("a file is in the way")
    assert cache.remember("a1", lambda: b"fresh") == b"fresh"


def test_the_least_recently_used_go_first_and_nothing_of_the_users(folder, monkeypatch):
    monkeypatch.setattr(cache, "SIZE_LIMIT", 16 * 35_000)
    for age, name in enumerate(["a1", "a2", "a3"]):
        cache.put(name, bytes(10_000))
        os.utime(next(folder.rglob(name)), (age, age))
    (folder / "a").mkdir()
    (folder / "a" / "notes").write_bytes(bytes(99_999))
    cache.get("a1")
    cache.put("a4", bytes(10_000))
    assert {path.name for path in entries(folder)} == {"a1", "a3", "a4", "notes"}


def test_contents_follow_every_change_even_one_that_keeps_size_and_time(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_CLOCK_GRAIN", 20_000_000)
    path, seen = tmp_path / "file", [cache.contents([str(tmp_path / "file")])]
    for text, pause in ("a", 0), ("b", 0.03), ("c", 0.03), ("a", 0):
        path.write_text(text)
        os.utime(path, (1, 1))
        time.sleep(pause)
        seen.append(cache.contents([str(path)]))
        assert cache.contents([str(path)]) == seen[-1]
    assert len(set(seen)) == 4 and seen[1] == seen[4]
