"""The figures as tables, and as a chart."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from model import BARE, Case


@dataclass(frozen=True)
class Result:
    case: Case
    # By tool, a figure for each round.
    figures: dict[str, list[float]]

    def costs(self, tool: str) -> list[float]:
        """The machine's speed drifts, so each run is compared with the bare one of its round."""
        is_cost = any(it.is_cost for it in self.case.tools if it.name == tool)
        if is_cost or tool == BARE.name or BARE.name not in self.figures:
            return self.figures[tool]
        pairs = zip(self.figures[tool], self.figures[BARE.name], strict=True)
        return [figure - bare for figure, bare in pairs]

    def cost(self, tool: str) -> float:
        return statistics.median(self.costs(tool))

    def middle_half(self, tool: str) -> tuple[float, float]:
        costs = sorted(self.costs(tool))
        return costs[len(costs) // 4], costs[-1 - len(costs) // 4]


HEADING = "| Workload | Unit | Rounds | Tool | Median | Middle half |\n|---|---|---|---|---|---|"


def number(value: float, sign: str = "") -> str:
    return f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}.3g}"


def rows(result: Result) -> str:
    def row(tool: str) -> str:
        sign = "+" if BARE.name in result.figures and tool != BARE.name else ""
        spread = " to ".join(number(end, sign) for end in result.middle_half(tool))
        cells = [result.case.name, result.case.unit, str(len(result.figures[tool])), tool]
        return f"| {' | '.join(cells)} | {number(result.cost(tool), sign)} | {spread} |"

    return "\n".join(map(row, result.figures))


PATTERNS = ["halo", "particles", "krylov", "persistent", "shift", "mpi"]

# A cost, what it is divided by, and the most that this may come to. A cost is "workload/tool".
TARGETS: list[tuple[str, str | None, float]] = [
    *((f"{name}/rexec", f"{name}/allowed", 1) for name in PATTERNS),
    ("mean/rexec", "mean/EZTrace", 1 / 4),
    ("fortran/rexec", "halo/rexec", 1.25),
    ("malloc/rexec", "malloc/heaptrack", 1 / 60),
    ("malloc/rexec -memory", "malloc/heaptrack", 1 / 5),
    ("mutex/rexec", "mutex/bare", 1),
    *((f"{mode}-2/rexec", f"{mode}-1/rexec", 1.25) for mode in ["query", "message", "heap"]),
    ("sample/rexec", "sample/perf", 1),
    ("sample/rexec", "sample/gperftools", 1),
    *((f"{mode}/rexec", f"{mode}/two clock reads", 2) for mode in ["leaf", "nested"]),
    ("python/rexec", "python/VizTracer", 1),
    ("true/rexec", "true/bare", 14),
    ("steps/rexec", "steps/bare", 0.01),
    ("petsc/rexec", "petsc/bare", 0.25),
    ("petsc/rexec's estimate", "petsc/rexec", 4 / 3),
    ("petsc/rexec", "petsc/rexec's estimate", 3 / 2),
    ("gromacs/rexec", "gromacs/bare", 0.02),
    ("lammps/rexec", "lammps/bare", 0.02),
    ("hpcc/rexec", "hpcc/bare", 0.05),
    ("memory/rexec", None, 24),
    *((f"{job}-size/rexec", f"{job}-size/EZTrace", 1 / 4) for job in ["lammps", "hpcc"]),
    *((f"{mode}-export/rexec", f"{mode}-export/otf2-print", 1) for mode in ["mpi", "varied"]),
]


def verdicts(results: list[Result]) -> str:
    costs = {f"{it.case.name}/{tool}": it.cost(tool) for it in results for tool in it.figures}
    spreads = {
        f"{it.case.name}/{tool}": it.middle_half(tool) for it in results for tool in it.figures
    }
    for name in [name for name in PATTERNS if f"{name}/rexec" in costs]:
        costs[f"{name}/allowed"] = max(costs[f"{name}/EZTrace"] / 3, 4 * costs[f"{name}/floor"])
    for tool in ["rexec", "EZTrace"]:
        each = [costs.get(f"{name}/{tool}", 0) for name in PATTERNS]
        if min(each) > 0:
            costs[f"mean/{tool}"] = statistics.geometric_mean(each)
    lines = ["| Cost | Divided by | Is | At most | |", "|---|---|---|---|---|"]
    for cost, divisor, limit in TARGETS:
        if cost in costs and (divisor is None or divisor in costs):
            unit = costs[divisor] if divisor else 1
            value, (low, high) = costs[cost] / unit, spreads.get(cost, (0, 0))
            verdict = "met" if value <= limit else "missed"
            verdict += ", within the noise" * (low < limit * unit < high)
            lines.append(f"| {cost} | {divisor or ''} | {value:.3g} | {limit:.3g} | {verdict} |")
    return "\n".join(lines)


def draw(results: list[Result], file: Path) -> bool:
    """A panel for each workload that has a peer. False if none has."""
    from matplotlib.figure import Figure

    shown = [(it, [tool for tool in it.figures if tool != BARE.name]) for it in results]
    shown = [(result, tools) for result, tools in shown if len(tools) > 1]
    if not shown:
        return False
    height = -(-len(shown) // 3)
    figure = Figure(figsize=(12, 1.6 * height), layout="constrained")
    for place, (result, tools) in enumerate(shown, 1):
        axes, costs = figure.add_subplot(height, 3, place), [result.cost(it) for it in tools]
        ends = [result.middle_half(tool) for tool in tools]
        spread = [
            [abs(end[side] - it) for end, it in zip(ends, costs, strict=True)] for side in [0, 1]
        ]
        colours = ["#1a73e8" if tool.startswith("rexec") else "#b0b4b8" for tool in tools]
        bars = axes.barh(tools, costs, xerr=spread, color=colours, ecolor="#555")
        axes.bar_label(bars, [number(cost) for cost in costs], padding=3)
        added = " added" if BARE.name in result.figures else ""
        axes.set_title(f"{result.case.name}: {result.case.unit}{added}", loc="left", fontsize=10)
        axes.set_xticks([])
        axes.margins(x=0.2)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(file, dpi=100)
    return True
