"""Questions to Perfetto's own trace processor."""

import csv
import json
import os
from functools import cache
from subprocess import PIPE, Popen
from threading import Lock

from harness import ROOT

# `calls` has each slice with its rank's name and its thread's. `arrows` has each message.
VIEWS = """
create view calls as
  select slice.*, process.name as process, thread.name as thread, thread.utid
  from slice join thread_track on track_id = thread_track.id
  join thread using (utid) join process using (upid);
create view arrows as
  select a.process as sender, b.process as receiver, a.name as call, a.ts as sent, b.ts as arrived,
    extract_arg(a.arg_set_id, 'debug.tag') as sent_tag,
    extract_arg(a.arg_set_id, 'debug.bytes') as sent_bytes,
    extract_arg(b.arg_set_id, 'debug.tag') as tag,
    extract_arg(b.arg_set_id, 'debug.bytes') as bytes
  from flow join calls a on a.id = slice_out join calls b on b.id = slice_in;
"""
ENGINE_LOCK = Lock()


def argument(name):
    return f"extract_arg(arg_set_id, 'debug.{name}')"


def cell(text):
    if text.removeprefix("-").isdigit():
        return int(text)
    return text or None


@cache
def engine():
    """One for all traces, as starting it takes five times as long as reading a small one."""
    return Popen([ROOT / "scripts/perfetto-sql", "--batch"], stdin=PIPE, stdout=PIPE, text=True)


def ask(*arguments):
    with ENGINE_LOCK:
        if engine().poll() is not None:
            engine.cache_clear()
        print(json.dumps(arguments), file=engine().stdin, flush=True)
        answer = json.loads(engine().stdout.readline())
    assert not answer["error"], answer["error"]
    return answer["csv"]


def query(trace, *statements, check=True):
    """Returns a list of row tuples for each statement. Import errors fail the test."""
    # The extra column keeps a row of one NULL from reading as the blank line between tables.
    selects = [f"select 0, * from ({statement})" for statement in statements]
    text = ask(*["--check"] * check, os.path.abspath(trace), VIEWS, *selects)
    tables = [[]]
    for row in csv.reader(text.splitlines(keepends=True)):
        if row:
            tables[-1].append(tuple(map(cell, row[1:])))
        else:
            tables.append([])
    assert len(tables) == len(statements)
    return [table[1:] for table in tables]
