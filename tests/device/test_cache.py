"""The user's cache of compiled kernels. Each probe is a new process."""

import os
from pathlib import Path

import pytest
from driver_support import adding, finish_probe, start_probe


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    # PoCL keeps to its own cache, wherever a test moves the home.
    shared = os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache"
    monkeypatch.setenv("POCL_CACHE_DIR", os.getenv("POCL_CACHE_DIR") or f"{shared}/pocl/kcache")
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("INGOT_CACHE_BYTES", raising=False)
    return tmp_path / "cache/kernels"


def start(*addends, **settings):
    runs = [word for addend in addends for word in adding(addend)[0]]
    return start_probe("open", "opencl", *runs, **settings)


def origins_of(process, addends):
    """Checks each kernel's result, and says whether it was compiled or reused."""
    lines, errors = finish_probe(process)
    assert not errors
    assert [line.split()[1] for line in lines[1:]] == [str(adding(n)[1]) for n in addends], lines
    return " ".join(line.split()[0] for line in lines[1:])


def origins(*addends, **settings):
    return origins_of(start(*addends, **settings), addends)


def test_a_second_process_compiles_nothing(folder):
    assert origins(1, 2, 1) == "compiled compiled reused"
    assert origins(2, 1, 3) == "reused reused compiled"
    assert folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("other", [{"STAND_IN_VERSION": "next"}, {"STAND_IN_DEVICES": "i"}])
def test_each_device_and_driver_has_its_own_entry(other):
    assert [origins(1), origins(1, **other)] == ["compiled", "compiled"]
    assert [origins(1), origins(1, **other)] == ["reused", "reused"]


def test_where_it_lives(tmp_path):
    settings = {"HOME": tmp_path / "home", "XDG_CACHE_HOME": tmp_path / "xdg"}
    for change, place in [
        ({}, "cache"),
        ({"INGOT_CACHE_DIR": ""}, "xdg/ingot"),
        ({"XDG_CACHE_HOME": "relative"}, "home/.cache/ingot"),
    ]:
        settings |= change
        assert origins(1, **settings) == "compiled"
        assert len(list((tmp_path / place).glob("kernels/*.kernel"))) == 1


def flipped(at):
    return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "empty": lambda data: b"",
    "cut in the header": lambda data: data[:20],
    "cut in the binary": lambda data: data[:-1],
    "longer": lambda data: data + b"\0",
    "magic": flipped(0),
    "key size": flipped(15),
    "binary size": flipped(23),
    "key": flipped(100),
    "binary": flipped(-50),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(folder, damage):
    origins(1)
    (entry,) = folder.iterdir()
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert [origins(1), origins(1)] == ["compiled", "reused"]


def test_another_kernels_entry_is_not_taken(folder):
    origins(1, 2)
    first, second = folder.iterdir()
    second.write_bytes(first.read_bytes())
    assert sorted(origins(1, 2).split()) == ["compiled", "reused"]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_something_else_in_an_entrys_place_is_passed_over(folder, make):
    origins(1)
    (entry,) = folder.iterdir()
    entry.unlink()
    make(entry)
    assert origins(1) == "compiled"


def test_an_entry_that_the_driver_refuses_is_rebuilt(folder):
    origins(1)
    (entry,) = folder.iterdir()
    before = entry.stat().st_ino
    assert origins(1, STAND_IN_FAIL="clCreateProgramWithBinary:-42") == "compiled"
    assert entry.stat().st_ino != before


def test_the_least_recently_used_goes_first(folder):
    origins(1, 2)
    limit = sum(entry.stat().st_size for entry in folder.iterdir()) * 5 // 4
    for entry in folder.iterdir():
        os.utime(entry, (1e9, 1e9))
    assert origins(1, 3, INGOT_CACHE_BYTES=limit) == "reused compiled"
    assert sum(entry.stat().st_size for entry in folder.iterdir()) <= limit
    assert origins(1, 3, 2) == "reused reused compiled"


def test_trimming_removes_only_its_own_leftovers(folder):
    folder.mkdir(parents=True)
    for name in "notes.txt", ".ingot-1-0.part":
        (folder / name).write_bytes(bytes(2_000_000))
        os.utime(folder / name, (1e9, 1e9))
    (folder / ".ingot-2-0.part").touch()
    origins(1, INGOT_CACHE_BYTES=1_000_000)
    others = {path.name for path in folder.iterdir() if path.suffix != ".kernel"}
    assert others == {"notes.txt", ".ingot-2-0.part"}
    assert origins(1) == "reused"


def test_a_limit_of_zero_turns_it_off(folder):
    assert origins(1, INGOT_CACHE_BYTES=0) == "compiled"
    assert not folder.exists()
    assert [origins(1), origins(1, INGOT_CACHE_BYTES=0)] == ["compiled", "compiled"]


def test_a_malformed_limit_is_named_and_ignored(folder):
    _, errors = finish_probe(start(1, INGOT_CACHE_BYTES="1GB", INGOT_LOG="warning"))
    assert "INGOT_CACHE_BYTES is '1GB'" in errors
    assert origins(1) == "reused"


# Not even root can write under /proc.
@pytest.mark.parametrize("home", ["/proc", "/dev/null", None])
def test_it_is_quietly_optional(home):
    settings = {"HOME": home, "XDG_CACHE_HOME": None, "INGOT_CACHE_DIR": None}
    assert origins(1, 1, **settings) == "compiled reused"


@pytest.mark.parametrize("has_room", [True, False])
def test_processes_may_race(folder, has_room):
    origins(1, 2, 3)
    sizes = [entry.stat().st_size for entry in folder.iterdir()]
    limit = 2 * sum(sizes) if has_room else max(sizes) * 3 // 2
    for entry in folder.iterdir():
        entry.unlink()
    orders = [(1, 2, 3), (1, 2, 3), (3, 2, 1), (2, 3, 1)] * 2
    racers = [start(*order, INGOT_CACHE_BYTES=limit) for order in orders]
    for racer, order in zip(racers, orders, strict=True):
        origins_of(racer, order)
    assert all(entry.suffix == ".kernel" for entry in folder.iterdir())
    assert sum(entry.stat().st_size for entry in folder.iterdir()) <= limit
    if has_room:
        assert origins(1, 2, 3) == "reused reused reused"
