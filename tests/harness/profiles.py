"""A strict reader of TAU profiles."""

import re
from collections import Counter, namedtuple
from xml.etree import ElementTree

Timer = namedtuple("Timer", "calls subroutines exclusive inclusive group")
Event = namedtuple("Event", "count max min mean sum_of_squares")

TIMER = re.compile(r'"([^"]*)" (\d+) (\d+) (\d+) (\d+) 0 GROUP="([^"]+)" ')
EVENT = re.compile(r'"([^"]*)" (\d+) (\S+) (\S+) (\S+) (\S+)')


class Profile:
    def __init__(self, path):
        first, second, *rest = path.read_text().split("\n")[:-1]
        count, self.metric = re.fullmatch(r"(\d+) templated_functions_MULTI_(\S+)", first).groups()
        xml = second.removeprefix("# Name Calls Subrs Excl Incl ProfileCalls # ")
        self.metadata = {a[0].text: a[1].text or "" for a in ElementTree.fromstring(xml)}

        rows = [TIMER.fullmatch(line).groups() for line in rest[: int(count)]]
        self.timers = {name: Timer(*map(int, numbers), group) for name, *numbers, group in rows}
        assert len(self.timers) == int(count)
        aggregates, *events = rest[int(count) :]
        assert aggregates == "0 aggregates"

        rows = [EVENT.fullmatch(line).groups() for line in events[2:]]
        self.events = {name: Event(int(n), *map(float, numbers)) for name, n, *numbers in rows}
        assert not events or events[0] == f"{len(self.events)} userevents"

    def calls(self, prefix=""):
        """Counts of the flat timers that start with `prefix`, without TAU's brackets."""
        return {
            name.rstrip().removesuffix("()"): timer.calls
            for name, timer in self.timers.items()
            if name.startswith(prefix) and "=>" not in name
        }

    def own_calls(self, group="TAU_DEFAULT"):
        """Counts of the flat timers of a group that are named by their code, without that place."""
        counts = Counter()
        for name, timer in self.timers.items():
            if timer.group == group and " [{" in name and not name.startswith("["):
                counts[name.split(" [{")[0]] += timer.calls
        return dict(counts)

    def total(self, event):
        return round(self.events[event].count * self.events[event].mean)
