"""The types of `rexec report --json`. Later releases add keys."""

from __future__ import annotations

from typing import Any, TypedDict


class Efficiency(TypedDict):
    parallel: float
    load_balance: float
    communication: float
    across: str
    threads: float
    running: float
    overall: float


class Hot(TypedDict):
    name: str
    seconds: float
    share: float


class Finding(TypedDict):
    kind: str
    title: str
    cause: str
    where: list[str]
    gain_seconds: float
    seconds: float
    share: float
    ranks: list[int]
    caused_by: list[int]
    call: str | None
    site: str | None
    waits: list[dict[str, Any]]
    culprit_site: str | None
    meanwhile: list[Hot]
    chain: list[int]
    explanation: list[str]


class Report(TypedDict):
    schema: int
    run: str
    command: str
    rank_count: int
    host_count: int
    seconds: float
    verdict: str
    failure: str | None
    efficiency: Efficiency | None
    time: dict[str, float]
    compute_parts: dict[str, float]
    placement: list[dict[str, Any]]
    time_by_rank: list[dict[str, Any]]
    functions: list[Hot]
    lines: list[Hot]
    inclusive: list[dict[str, Any]]
    libraries: list[Hot]
    timers: list[dict[str, Any]]
    counters: list[dict[str, Any]]
    metadata: dict[str, str]
    openmp: list[dict[str, Any]]
    mpi: list[dict[str, Any]]
    gpu: dict[str, Any] | None
    steps: dict[str, Any] | None
    files: list[dict[str, Any]]
    memory: dict[str, dict[str, float]]
    overhead: dict[str, float] | None
    findings: list[Finding]
    critical_path: dict[str, Any] | None
    coverage: float
    notes: list[str]
