"""A long differential run against LiteRT: python -m tests.tflite --draws 40 [--converted] [OP ...]"""

import argparse
import multiprocessing
import sys
from collections import Counter

import onnx  # noqa: F401 - loaded once, before the children

from tests.tflite.judge import GENERATORS, INVALID, RIGHT, WRONG, judge
from tfgraph_import.backends.onnx.runtime import load_runtime

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("ops", nargs="*", help="op names, or modules of the generators; by default all")
parser.add_argument("--draws", type=int, default=40, help="for each op")
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--converted", action="store_true", help="make the models with TensorFlow's converter")
args = parser.parse_args()
load_runtime()
if args.converted:
    from tests.tflite.converted import GENERATORS, judge

CRASHED = "crashed"


def work(jobs, pipe):
    for job in jobs:
        pipe.send(judge(*job))


def verdicts(jobs):
    """LiteRT aborts on some models, so cases run in a child process, which is replaced if it dies."""
    while jobs:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=work, args=(jobs, sender))
        child.start()
        sender.close()
        verdict = None
        while jobs and verdict != CRASHED:
            try:
                verdict, detail = receiver.recv()
            except EOFError:
                verdict, detail = CRASHED, ""
            yield *jobs.pop(0), verdict, " ".join(detail.split())[:300]
        child.join()


def chosen(op):
    return not args.ops or {op, GENERATORS[op].__module__.rpartition(".")[2]} & set(args.ops)


totals, tally = Counter(), Counter()
seeds = range(args.first, args.first + args.draws)
for op, seed, verdict, detail in verdicts([(op, seed) for op in sorted(GENERATORS) if chosen(op) for seed in seeds]):
    totals[verdict] += 1
    tally[op, verdict] += 1
    mostly_invalid = verdict == INVALID and tally[op, verdict] == args.draws // 2 + 1 and not args.converted
    if mostly_invalid or (verdict not in (RIGHT, INVALID) and tally[op, verdict] <= 3):
        print(f"{verdict:8} {op} seed {seed}: {detail}", flush=True)
print(f"{totals.total() - totals[INVALID]} cases:", ", ".join(f"{n} {verdict}" for verdict, n in totals.items()))
sys.exit(totals[WRONG] > 0)
