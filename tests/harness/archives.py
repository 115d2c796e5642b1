"""OTF2 archives, as OTF2's own library reads them."""

import subprocess
from collections import Counter, defaultdict

import otf2

GAP = "[timeline gap]"
PAUSE = "[paused]"


def export(here, *options, folder="archive"):
    """Returns the anchor of an archive that otf2-print has accepted."""
    here.rexec("export", "--format", "otf2", "-o", folder, *options)
    return accepted(here / folder)


def accepted(folder):
    command = ["otf2-print", "-Werror", "--silent", folder / "traces.otf2"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return folder / "traces.otf2"


def place_of(location):
    """The rank, and the thread's number or the stream's name."""
    rank, words = int(location.group.name.split()[1].split(".")[0]), location.name.split()
    return rank, int(words[1][:-1]) if words[0] == "thread" else location.name


def member(communicator, number):
    return place_of(communicator.group.members[number])[0]


def names_of(context):
    return (*names_of(context.parent), context.region.name) if context else ()


class Archive:
    """Reading it checks that regions nest, and that all messages and collectives are whole."""

    def __init__(self, anchor):
        self.calls, self.samples, self.readings = [], [], defaultdict(list)
        self.sends, self.receives = defaultdict(list), defaultdict(list)
        self.collectives = defaultdict(lambda: defaultdict(list))
        self.open, self.requests, self.kinds = defaultdict(list), {}, Counter()
        with otf2.reader.open(str(anchor)) as trace:
            places = {location: place_of(location) for location in trace.definitions.locations}
            counts, times = Counter(), Counter()
            for location, event in trace.events:
                assert event.time >= times[location]
                counts[location], times[location] = counts[location] + 1, event.time
                self.kinds[type(event).__name__] += 1
                self.add(places[location], event)
            assert counts == {it: it.number_of_events for it in places}
        self.places = sorted(places.values(), key=str)
        assert not any(self.open.values())
        assert self.kinds["MpiCollectiveBegin"] == self.kinds["MpiCollectiveEnd"]
        for communicator, by_rank in self.collectives.items():
            members = [place_of(it)[0] for it in communicator.group.members]
            assert [by_rank[rank] for rank in members] == [by_rank[members[0]]] * len(by_rank)
        self.messages = sorted(self.pair_messages())

    def add(self, place, event):
        rank, stack, kind = place[0], self.open[place], type(event).__name__
        if kind == "Enter":
            stack.append((event.region, event.time))
        elif kind == "CallingContextEnter":
            assert event.calling_context.parent is (stack[-1][0] if stack else None)
            stack.append((event.calling_context, event.time))
        elif kind.endswith("Leave"):
            entered, start = stack.pop()
            assert entered is (event.region if kind == "Leave" else event.calling_context)
            name = getattr(entered, "region", entered).name
            self.calls.append((*place, len(stack), name, start, event.time - start))
        elif kind == "CallingContextSample":
            self.samples.append((*place, event.time, names_of(event.calling_context)))
        elif kind == "Metric":
            self.readings[rank, event.member.name].append((event.time, event.value))
        else:
            self.add_mpi(place, kind, event)

    def add_mpi(self, place, kind, event):
        rank, communicator = place[0], getattr(event, "communicator", None)
        request = rank, getattr(event, "request_id", None)
        if kind in ("MpiIsend", "MpiIrecvRequest"):
            self.requests[request] = event.time
        if kind in ("MpiSend", "MpiIsend"):
            channel = communicator, rank, member(communicator, event.receiver), event.msg_tag
            self.sends[channel].append((*place, event.time, event.msg_length))
        elif kind in ("MpiRecv", "MpiIrecv"):
            channel = communicator, member(communicator, event.sender), rank, event.msg_tag
            posted = self.requests.pop(request) if kind == "MpiIrecv" else self.open[place][-1][1]
            self.receives[channel].append((posted, *place, event.time, event.msg_length))
        elif kind in ("MpiIsendComplete", "MpiRequestCancelled"):
            del self.requests[request]
        elif kind == "MpiCollectiveEnd":
            has_root = event.root < len(communicator.group.members)
            root = member(communicator, event.root) if has_root else None
            operation = str(event.collective_op).split(".")[-1]
            self.collectives[communicator][rank].append((operation, root))

    def pair_messages(self):
        """A channel's sends meet its receives in the order in which those were posted."""
        assert self.sends.keys() == self.receives.keys()
        for channel, sends in self.sends.items():
            receives = sorted(self.receives[channel], key=lambda receive: receive[0])
            for send, receive in zip(sends, receives, strict=True):
                yield (channel[-1], *send, *receive[1:])

    def names(self):
        return Counter(call[3] for call in self.calls)


def assert_same_events(archive, run):
    """`run` is from `rexec.load`. The archive lacks only idle threads, and unmatched messages."""
    calls = run.polars("calls").select("rank", "thread", "depth", "name", "start_ns", "duration_ns")
    expected = [row for row in calls.rows() if row[:2] in archive.places]
    assert not [row for row in calls.rows() if row[:2] not in archive.places and "MPI_" in row[3]]
    found = [it for it in archive.calls if it[2] > 0 and it[3] not in [GAP, PAUSE]]
    gaps = [it for it in archive.calls if it[3] == GAP]

    def as_in_the_table(rank, thread, depth, name, start, length):
        is_in_gap = any(it[:2] == (rank, thread) and 0 <= start - it[4] < it[5] for it in gaps)
        return rank, thread, depth - 1 - is_in_gap, name, start, length

    assert sorted(as_in_the_table(*call) for call in found) == sorted(expected)
    columns = ["rank", "thread", "time_ns", "bytes"]
    ends = run.polars("messages").select("id", "tag", "direction", *columns)
    sends, receives = (ends.filter(direction=it) for it in ["send", "receive"])
    pairs = sends.join(receives, on="id").select(
        "tag", *columns, *(f"{it}_right" for it in columns)
    )
    assert archive.messages == sorted(pairs.rows())
