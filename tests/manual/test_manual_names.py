"""The flags, targets, paths and names that the manual gives, in prose too, are real."""

import re
from collections import defaultdict
from functools import reduce

import ingot
import ingot.backend
import ingot.onnxruntime
import ingot.ray
from manual.pages import ROOT, blocks, pages, prose

FLAG = r"(?<![\w-])--?[a-zA-Z][\w-]*"
MAKEFILES = "".join(file.read_text() for file in [ROOT / "Makefile", *ROOT.glob("make/*.mk")])
# tests/compatibility holds this list against the programs and the library.
INTERFACE = (ROOT / "tests/compatibility/public-interface.txt").read_text()
FLAGS = defaultdict(set)
for name, flag in re.findall(r"^flag (\w+) (\S+)", INTERFACE, re.MULTILINE):
    FLAGS[name] |= {flag, "--help"}
# Those of Docker and tar.
OTHERS_FLAGS = {"--privileged", "--build-context", "--build-arg", "--strip-components"}


def code():
    """Each command, and each piece of code in the prose, with its page."""
    for page in pages():
        spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
        commands = [p for block in blocks(page) if block.language == "sh" for p in block.parts()]
        yield from ((page, text) for text in spans + commands)


CODE = list(code())


def unknown(pattern, is_known):
    found = [(page, match) for page, text in CODE for match in re.finditer(pattern, text)]
    assert found
    return [f"{page}: {match[0]}" for page, match in found if not is_known(*match.groups())]


def text_of(*patterns):
    files = (file for pattern in patterns for file in ROOT.glob(pattern))
    return "".join(file.read_text() for file in files)


def test_commands_and_their_flags():
    def is_known(command, rest):
        flags = set(re.findall(FLAG, rest))
        return f"command {command}\n" in INTERFACE and flags <= FLAGS[command]

    assert not unknown(r'(?:^|\$\(|\| |build/)ingot ([a-z]+)([^|"]*)', is_known)


def test_flags_that_stand_alone():
    known = set.union(*FLAGS.values(), OTHERS_FLAGS)
    known |= set(re.findall(r'"(--[\w-]+)"', text_of("bench/**/*.py", "scripts/*.py")))
    assert not unknown(r"^(--[\w-]+)", known.__contains__)


def test_make_targets_and_their_arguments():
    def is_known(target, arguments):
        rule = re.search(rf"^(?:[\w-]+ )*{target}\b[\w -]*:.*\n((?:\t.*\n)*)", MAKEFILES, re.M)
        if not rule or not arguments:
            return rule
        script = text_of(*re.findall(r"(\S+\.py) \$\(ARGS\)", rule[1]))
        if "add_models_option(" in script:
            script += text_of("bench/catalog.py")
        return all(f'"{flag}"' in script for flag in re.findall(FLAG, arguments))

    assert not unknown(r"(?:^|&& )make ([a-z][\w-]*)(?: ARGS=(.*))?", is_known)


def test_paths_in_the_repository():
    folders = "apps|bench|deploy|examples|include|packaging|scripts|src|tests"
    pattern = rf"(?<![\w/.-])((?:{folders})/[\w/.*-]*)"
    assert not unknown(pattern, lambda path: any(ROOT.glob(re.sub("NAME|PARSER", "*", path))))


def test_extras_of_the_package():
    extras = re.findall(r"^(\w+) = \[", (ROOT / "pyproject.toml").read_text(), re.MULTILINE)
    assert not unknown(r"pip install '[\w.-]+\[(\w+)\]'", [*extras, "http"].__contains__)


def test_c_names_and_variables():
    others = text_of("Makefile", "deploy/haproxy.cfg", "packaging/*.sh", "tests/**/*.py")
    known = set(re.findall(r"\w+", INTERFACE + others))
    assert not unknown(r"\b(ingot_\w+(?=\()|INGOT_\w*[A-Z\d]\b)", known.__contains__)


def test_python_names():
    def is_known(name):
        return reduce(lambda found, part: getattr(found, part, None), name.split("."), ingot)

    assert not unknown(r"^@?ingot\.([\w.]+)\(", is_known)
