"""scripts/check_layers.py, on crates that break each rule."""

import pytest
from harness import ROOT

MANIFEST = """[package.metadata]
layers = [["top"], ["left", "right"], ["base"]]
forbidden = ["other::secret"]
"""
CLEAN = {
    "lib.rs": "pub use top::Top;\npub struct Root;",
    "top.rs": "use crate::{base::{self, Base}, left::inner};\npub struct Top;",
    "left/mod.rs": "use crate::right::Right;\npub struct Shared;",
    "left/inner.rs": "use super::Shared;",
    "left/other.rs": "use super::inner;",
    "right.rs": '// crate::top\nconst TEXT: &str = "crate::top";',
    "base.rs": "#[cfg(test)]\nmod tests {\n    use crate::top;\n}",
}


def check(here, status, added):
    (here / "src/left").mkdir(parents=True)
    (here / "Cargo.toml").write_text(MANIFEST)
    for name in CLEAN | added:
        (here / "src" / name).write_text(f"{CLEAN.get(name, '')}\n{added.get(name, '')}\n")
    return here.run(ROOT / "scripts/check_layers.py", here.path, status=status).stderr


def test_imports_that_run_down_pass(here):
    assert check(here, 0, {}) == ""


@pytest.mark.parametrize(
    "file, line, fault",
    [
        ("base.rs", "use crate::{right::{A, B as C}};", "crate::right::A is in a higher layer"),
        ("base.rs", "fn f() { super::top::g() }", "super::top::g is in a higher layer"),
        ("base.rs", "use crate::Top;", "crate::Top is in a higher layer"),
        ("right.rs", "use crate::Root;", "crate::Root is in a higher layer"),
        ("right.rs", "use crate::left::inner::Thing;", "a cycle"),
        ("left/inner.rs", "use super::other::Thing;", "a cycle"),
        ("top.rs", "use other::{secret::Thing};", "must not use other::secret::Thing"),
        ("stray.rs", "", "differ in ['stray']"),
    ],
)
def test_each_kind_of_fault_fails(here, file, line, fault):
    assert fault in check(here, 1, {file: line})
