"""A cache in any state gives the right bytes."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from toolchains import posix_only

from kgen.runtime import cache
from kgen.system import host


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    path = tmp_path / "caché de l'été [1]"
    monkeypatch.setenv("KGEN_CACHE_DIR", str(path))
    return path


def fetch(key, content=b"x" * 1000):
    """Whether it was a hit."""
    made = []
    assert cache.cached((key,), lambda: made.append(key) or content) == content
    return not made


def test_an_entry_is_made_once():
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(fetch, ["a"] * 8)) == [False] + [True] * 7


@posix_only
def test_an_entry_is_private(folder):
    fetch("a")
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0, 0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path, other: os.truncate(path, 500),
        lambda path, other: os.truncate(path, 0),
        lambda path, other: path.write_bytes(path.read_bytes()[:-1] + b"y"),
        lambda path, other: shutil.copy(other, path),
        pytest.param(lambda path, other: path.chmod(0o666), marks=posix_only),
        lambda path, other: shutil.rmtree(path.parent),
    ],
    ids=["cut short", "emptied", "overwritten", "swapped", "open to others", "cache deleted"],
)
def test_a_damaged_entry_is_made_again(folder, damage):
    fetch("a")
    (path,) = folder.iterdir()
    fetch("b", b"another")
    damage(path, *set(folder.iterdir()) - {path})
    assert not fetch("a") and fetch("a")


def test_another_users_entry_is_not_trusted(folder, monkeypatch):
    fetch("a")
    if host.checksum_key():
        monkeypatch.setattr(host, "checksum_key", lambda: b"another user's")
    elif os.geteuid() == 0:
        os.chown(*folder.iterdir(), 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: 12345)
    assert not fetch("a")


@pytest.mark.parametrize(
    ("calls", "code"), [(["os.utime", "tempfile.mkstemp"], errno.EROFS), (["os.replace"], errno.ENOSPC)]
)
def test_a_read_only_or_full_cache_still_serves(folder, monkeypatch, calls, code):
    def refuse(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    fetch("a")
    for call in calls:  # permissions would not stop root
        monkeypatch.setattr(call, refuse)
    assert fetch("a") and not fetch("b")
    assert len(list(folder.iterdir())) == 1


def test_a_file_in_the_caches_place(folder):
    folder.write_text("mine")
    assert not fetch("a") and folder.read_text() == "mine"


def test_the_least_recently_used_entries_go(folder, monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_MB", "0.003")
    for key in "abc":
        fetch(key)
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    assert fetch("a") and fetch("c") and not fetch("d")
    assert cache.usage()[1] <= cache.limit()
    assert [fetch(key) for key in "acdb"] == [True, True, True, False]


def test_clearing_and_evicting_spare_other_files(folder, monkeypatch):
    fetch("a")
    others = {folder / name for name in ("notes.txt", "model.kgen", "0" * 32)}
    for path in (*others, folder / f"{'0' * 32}.x_1.partial.kgen"):
        path.write_bytes(bytes(5000))
    assert cache.clear() == 2 and set(folder.iterdir()) == others
    monkeypatch.setenv("KGEN_CACHE_MB", "0")
    fetch("a")
    assert others <= set(folder.iterdir())
