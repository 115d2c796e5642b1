"""Checking a job's outputs against what its program wrote down through programs/mpi/truth.h."""

import re
from collections import Counter, defaultdict

from harness.trace import argument

ARROWS = "select sender, receiver, sent_tag, sent_bytes, tag, bytes, arrived - sent from arrows"
ARRIVALS = "select count(*) from slice where name = 'message'"
ARGUMENTS = """select process, name, calls.id, key, display_value
    from calls left join args using (arg_set_id) where category = 'mpi' order by ts"""
# Those in which not as many ranks took part, in the same function, as the communicator has.
UNMATCHED_COLLECTIVES = f"""
    select min(name), {argument("communicator")} as communicator, {argument("ordinal")} as ordinal
    from calls where {argument("ranks")} is not null and communicator is not 'self' group by 2, 3
    having ordinal is null or count(distinct name) > 1
      or count(distinct process) != max({argument("ranks")})"""


def number_of(process):
    return int(process.removeprefix("rank "))


def matrix(folder):
    """{(sender, receiver): (messages, bytes)}, read from the profiles as ParaProf does."""
    cells = defaultdict(Counter)
    for name in folder.names("profile.*"):
        rank, process, thread = map(int, name.split(".")[1:])
        profile = folder.profile(rank, thread, process)
        for event in profile.events:
            if found := re.fullmatch(r"Message size (sent to|received from) node (\d+)", event):
                pair = (rank, int(found[2]))[:: 1 if found[1] == "sent to" else -1]
                cells[pair].update(count=profile.events[event].count, bytes=profile.total(event))
    return {pair: (cell["count"], cell["bytes"]) for pair, cell in cells.items()}


def assert_all_matched(folder):
    """Every message in the profiles is an arrow that points forward. Returns how many."""
    arrows, arrivals, unmatched = folder.query(
        "select count(*), min(arrived > sent), min(coalesce(sent_tag, tag) = tag) from arrows",
        ARRIVALS,
        UNMATCHED_COLLECTIVES,
    )
    sent = sum(count for count, _ in matrix(folder).values())
    assert (arrows, arrivals, unmatched) == ([(sent, 1, 1)], [(sent,)], [])
    return sent


def assert_true(folder):
    messages, expected_calls, true_matrix = Counter(), defaultdict(list), {}
    for path in folder.path.glob("truth.*"):
        for kind, *words in (line.split("\t") for line in path.read_text().splitlines()):
            if kind == "call":
                pairs = (pair.split("=") for pair in words[1].split(", ") if pair)
                expected_calls[int(path.suffix[1:]), words[0]].append(dict(pairs))
                continue
            sender, receiver, tag, size = map(int, words)
            count, total = true_matrix.get((sender, receiver), (0, 0))
            true_matrix[sender, receiver] = (count + 1, total + size)
            messages[sender, receiver, tag, size] += kind == "message"
    assert true_matrix or expected_calls
    assert matrix(folder) == true_matrix

    arrows, arrivals, unmatched, arguments = folder.query(
        ARROWS, ARRIVALS, UNMATCHED_COLLECTIVES, ARGUMENTS
    )
    seen = Counter()
    for sender, receiver, sent_tag, sent_size, tag, size, took in arrows:
        # A call that starts several messages names no one tag.
        assert took > 0 and (sent_tag is None or (sent_tag, sent_size) == (tag, size))
        seen[number_of(sender), number_of(receiver), tag, size] += 1
    assert seen == messages
    assert (arrivals, unmatched) == ([(len(arrows),)], [])

    calls = defaultdict(dict)
    for process, name, slice_id, key, value in arguments:
        said = calls[number_of(process), name].setdefault(slice_id, {})
        said[str(key).removeprefix("debug.")] = str(value)
    for call, expected in expected_calls.items():
        assert len(calls[call]) == len(expected), call
        for said, wanted in zip(calls[call].values(), expected, strict=True):
            assert {key: said.get(key, "none") for key in wanted} == wanted, call
