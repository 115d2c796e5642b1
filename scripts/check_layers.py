#!/usr/bin/env python3
"""Fails on an import that runs up a crate's layers, or on a cycle between modules.

Each Cargo.toml lists its crate's top-level modules under `package.metadata.layers`, from the top
down, and may forbid paths of other crates under `package.metadata.forbidden`, or allow them only
in some modules under `package.metadata.confined`. Modules in one folder must not import each other
in a cycle. They may use what their folder's mod.rs defines, but not what lib.rs does: that is the
top layer.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import tomllib

Name = tuple[str, ...]

NOT_CODE = re.compile(r"""//[^\n]*|r#".*?"#|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
TESTS = re.compile(r"^#\[cfg\((all\()?test\b[^\n]*\nmod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE)
USE = re.compile(r"\buse\s+([^;]+);")
DEFINITION = re.compile(r"\b(?:fn|struct|enum|const|static|type|trait)\s+(\w+)")
PATH = re.compile(r"\b\w+(?:::\w+)+")


def use_tree(text: str) -> Iterator[tuple[str, Name]]:
    """Each name that a `use` brings in, with its path."""
    prefixes: list[Name] = [()]
    for path, alias, end in re.findall(r"([\w:*$]*)(?:\s+as\s+(\w+))?\s*([{},]|$)\s*", text):
        whole = prefixes[-1] + tuple(part.lstrip("$") for part in path.split("::") if part)
        if end == "{":
            prefixes.append(whole)
        elif path:
            whole = whole[:-1] if whole[-1] == "self" else whole
            yield alias or whole[-1], whole
        if end == "}":
            prefixes.pop()


class Crate:
    def __init__(self, folder: Path) -> None:
        manifest = tomllib.loads((folder / "Cargo.toml").read_text())
        self.metadata = manifest["package"].get("metadata", {})
        self.files: dict[Name, Path] = {}
        self.imports: dict[Name, dict[str, Name]] = {}
        self.paths: dict[Name, set[Name]] = {}
        self.in_root = set(DEFINITION.findall((folder / "src/lib.rs").read_text()))
        for file in sorted((folder / "src").rglob("*.rs")):
            if file.name == "tests.rs":
                continue
            name = file.relative_to(folder / "src").with_suffix("").parts
            name = name[:-1] if name[-1] == "mod" or name == ("lib",) else name
            code = TESTS.sub("", NOT_CODE.sub("", file.read_text()))
            used = [it for tree in USE.findall(code) for it in use_tree(tree)]
            inline = {tuple(it.split("::")) for it in PATH.findall(USE.sub("", code))}
            self.files[name], self.imports[name] = file, dict(used)
            self.paths[name] = {path for _, path in used} | inline

    def definer(self, module: Name, path: Name, hops: int = 20) -> Name | None:
        """The module that defines what `path` names in `module`. None if another crate does."""
        first, rest = path[0], path[1:]
        steps = {"crate": (), "super": module[:-1], "self": module}
        if (*module, first) in self.files:
            steps[first] = (*module, first)
        if first in steps:
            inner = self.definer(steps[first], rest, hops) if rest else None
            if inner is None and rest and not steps[first]:
                return () if rest[0] in self.in_root else None
            is_imported = bool(rest) and rest[0] in self.imports.get(steps[first], {})
            return inner if inner is not None or is_imported else steps[first]
        if hops and first in self.imports.get(module, {}):
            return self.definer(module, self.imports[module][first] + rest, hops - 1)
        return None

    def faults(self) -> Iterator[str]:
        layers = self.metadata.get("layers", [])
        depth = {name: number for number, layer in enumerate(layers) for name in layer}
        if odd := sorted({name[0] for name in self.files if name} - {"main"} ^ set(depth)):
            yield f"{self.files[()]}: its modules and the layers in Cargo.toml differ in {odd}"
            return
        siblings: dict[Name, set[Name]] = defaultdict(set)
        for module, file in self.files.items():
            for path in sorted(self.paths[module]):
                text, target = "::".join(path), self.definer(module, path)
                if text.startswith(tuple(self.metadata.get("forbidden", []))):
                    yield f"{file}: this crate must not use {text}"
                for prefix, allowed in self.metadata.get("confined", {}).items():
                    if text.startswith(prefix) and not set(module[:1]) & set(allowed):
                        yield f"{file}: only {', '.join(allowed)} may use {text}"
                if target is None or not module:
                    continue
                if not target or depth.get(target[0], 0) < depth.get(module[0], 0):
                    yield f"{file}: {text} is in a higher layer"
                pairs = zip(module, target, strict=False)
                fork = next((n for n, (a, b) in enumerate(pairs) if a != b), None)
                if fork is not None:
                    siblings[module[: fork + 1]].add(target[: fork + 1])
        while True:
            try:
                return graphlib.TopologicalSorter(siblings).prepare()
            except graphlib.CycleError as error:
                cycle = error.args[1]
                yield f"{self.files[()]}: a cycle: {' <- '.join('::'.join(it) for it in cycle)}"
                siblings[cycle[1]].remove(cycle[0])


def main() -> None:
    root = Path(__file__).parent.parent
    folders = [Path(it) for it in sys.argv[1:]] or [it.parent for it in root.glob("*/Cargo.toml")]
    if faults := [fault for folder in sorted(folders) for fault in Crate(folder).faults()]:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
