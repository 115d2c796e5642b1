#!/usr/bin/env python3
"""Prints docs/recording.proto, from the prost attributes in record/src/stored/schema."""

import re
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "record/src"
HEADER = """\
// The protobuf messages of a recording. recording.md says which file holds which.
// Written by scripts/generate_proto.py from record/src/stored/schema. Change that, not this.
//
// Times are ticks of the rank's clock, unless their names say otherwise. Peers are ranks in
// MPI_COMM_WORLD. A field that is absent has its type's zero.

syntax = "proto3";

package rexec;"""
DOC = r"((?: *///.*\n)*)"
ITEM = re.compile(
    DOC + r"#\[derive\(.*(?:Message|Enumeration)\)\]\npub (struct|enum) (\w+) \{\n((?:.*\n)*?)\}"
)
FIELD = re.compile(DOC + r" *#\[prost\((.*), tag = (\d+)\)\]\n *pub (\w+): .*?(\w+)>*,")
VARIANT = re.compile(DOC + r" *(\w+) = (\d+),")


def comment(doc: str, indent: str = "") -> str:
    plain = re.sub(r"\[`(?:(?:crate|super|Self|stored)::)*([^`]*)`\](\([^)]*\))?", r"`\1`", doc)
    return re.sub(r"(?m)^ *///", f"{indent}//", plain.replace("::", "."))


def fields(body: str) -> Iterator[str]:
    for doc, attributes, tag, name, inner in FIELD.findall(body):
        kind, *options = attributes.split(", ")
        kind, _, detail = kind.partition(" = ")
        kind = {"message": inner, "enumeration": detail.strip('"')}.get(kind, kind)
        label = "".join(f"{it} " for it in options if it in ("repeated", "optional"))
        yield f"{comment(doc, '  ')}  {label}{kind} {name} = {tag};"


def values(enum: str, variants: list[tuple[str, str, str]]) -> Iterator[str]:
    """The values of all enums share one scope, so each has its enum's name in front."""
    for doc, name, number in sorted(variants, key=lambda variant: int(variant[2])):
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", enum + name).upper()
        yield f"{comment(doc, '  ')}  {name} = {number};"


def block(doc: str, title: str, lines: Iterator[str]) -> str:
    return "\n".join([f"{comment(doc)}{title} {{", *lines, "}"])


def items() -> Iterator[str]:
    yield HEADER
    files = sorted(SOURCE.glob("stored/schema/*.rs"), key=lambda it: (it.stem != "mod", it.stem))
    for doc, kind, name, body in ITEM.findall("".join(file.read_text() for file in files)):
        if kind == "struct":
            yield block(doc, f"message {name}", fields(body))
        else:
            yield block(doc, f"enum {name}", values(name, VARIANT.findall(body)))
    table = (SOURCE / "sources/table.rs").read_text()
    for name, fixed in [("Category", VARIANT.findall(table)), ("Platform", [])]:
        rows = re.findall(rf"(){name.lower()} (\w+) = (\d+)", table)
        yield block("", f"enum {name}", values(name, fixed + rows))


if __name__ == "__main__":
    print("\n\n".join(items()))
