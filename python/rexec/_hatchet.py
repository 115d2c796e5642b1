"""The profile table as Hatchet's graph."""

from __future__ import annotations

import hatchet
import pandas
import pyarrow
from hatchet.frame import Frame
from hatchet.graph import Graph
from hatchet.node import Node

METRICS = ["calls", "time", "time (inc)"]


def graph_frame(profile: pyarrow.Table, ranks: list[int]) -> hatchet.GraphFrame:
    """Calls of one name from one caller are one node, whatever their sites."""
    nodes = [Node(Frame(name="[thread]", type="thread"))]
    children: dict[tuple[int, str], int] = {}
    # Rows come thread by thread, parents first.
    in_thread: dict[int, int] = {}
    places = []
    for number, parent, name in zip(
        *(profile[it].to_pylist() for it in ["node", "parent", "name"])
    ):
        if parent is None:
            in_thread = {number: 0}
        else:
            caller = in_thread[parent]
            if (caller, name) not in children:
                children[caller, name] = len(nodes)
                nodes.append(Node(Frame(name=name, type="function"), nodes[caller]))
                nodes[caller].add_child(nodes[-1])
            in_thread[number] = children[caller, name]
        places.append(in_thread[number])
    graph = Graph(nodes[:1])
    graph.enumerate_traverse()

    rows = profile.select(["rank", "calls", "exclusive_ns", "inclusive_ns"]).to_pandas()
    rows = rows.assign(
        place=places, **{"time": rows.exclusive_ns / 1e9, "time (inc)": rows.inclusive_ns / 1e9}
    )
    everywhere = pandas.MultiIndex.from_product([range(len(nodes)), ranks], names=["place", "rank"])
    rows = (
        rows.groupby(["place", "rank"])[METRICS]
        .sum()
        .reindex(everywhere, fill_value=0)
        .reset_index()
    )
    rows["node"] = [nodes[place] for place in rows.pop("place")]
    rows["name"] = [node.frame["name"] for node in rows["node"]]
    return hatchet.GraphFrame(
        graph, rows.set_index(["node", "rank"]).sort_index(), ["calls", "time"], ["time (inc)"]
    )
