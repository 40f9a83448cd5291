"""Which of the zoo's faults verify catches in an unknown callable, from one ordinary example.

PYTHONPATH=tests python -m zoo.unknown [names]

A name is the start of a fault's name, "plain" for the correct kernels, or an operator.
"""

import argparse
import faulthandler
import json
import multiprocessing
import multiprocessing.connection
import os
import re
import resource
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch
import torch._dynamo  # or each child would import it
from user_kernels.zoo import opgate
from zoo.c_calls import ZOO
from zoo.callables import DELTA, OPERATORS
from zoo.catalogue import FAMILY_OPERATORS, FAULTS, Fault

CHILDREN, SECONDS = 2, 300
# The others say nothing against the kernel: no fault here hangs, so "hang" is a slow verdict.
CAUGHT = ("fail", "crash")
# The correct kernel, in each way in which a faulty one is run.
PLAIN = [
    Fault("plain", ""),
    Fault("plain", "", probe="huge"),
    Fault("plain", "", torch=True),
    *(Fault("plain", "", operator=operator) for operator in FAMILY_OPERATORS),
]


def calls_of(fault):
    """(kernel, reference, args, kwargs) for each value of the operator's string option, or for "".

    The zoo reads ZOO_KERNEL when it is loaded, so a process can have only one fault.
    """
    if os.environ.setdefault("ZOO_KERNEL", fault.name) != fault.name:
        raise RuntimeError(f"this process has ZOO_KERNEL={os.environ['ZOO_KERNEL']}")
    kernel, reference, example, *words = OPERATORS[fault.operator or DELTA]
    if fault.torch:
        torch.ops.load_library(ZOO / "libzoo_torch.so")
        kernel = torch.ops.opgate.recurrent_gated_delta_rule
    torch.manual_seed(0)
    examples = {word: example(word) for word in words} or {"": example()}
    return {word: (kernel, reference, *each) for word, each in examples.items()}


def _verify(fault):
    options = {"probe": "thorough"} if fault.probe == "huge" else {}
    passed, doubt = Counter(), None
    for word, call in calls_of(fault).items():
        try:
            passed.update(row.outcome for row in opgate.verify(*call, **options).rows)
        except opgate.GateFailure as failure:
            rows = failure.report.rows
            row = min(rows, key=lambda row: (row.outcome not in CAUGHT, not row.failed))
            found = row.outcome, row.name + f" ({word})" * bool(word), row.reason
            if row.outcome in CAUGHT:
                return found
            doubt = doubt or found
    return doubt or ("pass", "", f"{passed['pass']} rows passed, {passed['skip']} skipped")


def _child(fault, folder, seconds):
    log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT)
    for stream in (1, 2):
        os.dup2(log, stream)
    sys.stdout = sys.stderr = os.fdopen(log, "w", buffering=1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The traceback of a crash or a hang names the row.
    faulthandler.enable(log)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    faulthandler.register(signal.SIGALRM, log, chain=True)
    signal.alarm(seconds)
    os.environ["ZOO_KERNEL"] = fault.name
    (folder / "outcome").write_text(json.dumps(_verify(fault)))


def _outcome_in(folder, status, seconds):
    if status == 0:
        return tuple(json.loads((folder / "outcome").read_text()))
    log = (folder / "log").read_text(errors="replace")
    if status > 0:
        return "error", "", log.strip().rpartition("\n")[2]
    row = next(iter(re.findall(r"<opgate is running (.*?)>", log)), "")
    if status == -signal.SIGALRM:
        return "hang", row, f"no end after {seconds} s"
    return "crash", row, signal.Signals(-status).name


def outcomes_of(faults, seconds=SECONDS):
    """Yields each fault with its outcome, in order. Each runs in a fork of this process."""
    torch.set_num_threads(1)
    opgate.verify  # noqa: B018 (imports it, once for all children)
    fork = multiprocessing.get_context("fork")
    waiting, running, done = list(enumerate(faults)), {}, {}
    with tempfile.TemporaryDirectory() as root:
        for wanted, fault in enumerate(faults):
            while wanted not in done:
                while waiting and len(running) < CHILDREN:
                    place, each = waiting.pop(0)
                    folder = Path(tempfile.mkdtemp(dir=root))
                    child = fork.Process(target=_child, args=(each, folder, seconds))
                    child.start()
                    running[child.sentinel] = place, child, folder
                for sentinel in multiprocessing.connection.wait(running):
                    place, child, folder = running.pop(sentinel)
                    child.join()
                    done[place] = _outcome_in(folder, child.exitcode, seconds)
            yield fault, done.pop(wanted)


def outcome_of(fault, seconds=SECONDS):
    """(outcome, the first failing row, its reason). An outcome in CAUGHT means caught."""
    [(_, outcome)] = outcomes_of([fault], seconds)
    return outcome


def _is_named(fault, name):
    return fault.name.startswith(name) or name == (fault.operator or DELTA)


def _title(fault):
    if fault.name != "plain":
        return fault.name
    way = ", torch" * fault.torch + ", thorough" * (fault.probe == "huge")
    return f"plain {fault.operator or DELTA}{way}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=int, default=SECONDS, help="the limit for each kernel")
    flags = parser.parse_args()
    known = [*PLAIN, *FAULTS]
    for name in flags.names:
        if not any(_is_named(each, name) for each in known):
            parser.error(f"no fault or operator is named {name}")
    chosen = [each for each in known if any(_is_named(each, name) for name in flags.names or [""])]
    plain, faulty = Counter(), Counter()
    for fault, (outcome, row, reason) in outcomes_of(chosen, flags.seconds):
        if fault.name == "plain":
            plain[outcome] += 1
            verdict = "ok" if outcome == "pass" else "ALARM"
        else:
            faulty[outcome] += 1
            verdict = "caught" if outcome in CAUGHT else "MISSED"
        text = " ".join([f"{outcome} {row}".strip() + ":", *reason.split()])
        print(f"{verdict:6} {_title(fault):42} {text}", flush=True)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in faulty.most_common())
    print(f"{plain['pass']} of {plain.total()} correct kernels passed")
    caught = sum(faulty[outcome] for outcome in CAUGHT)
    print(f"{caught} of {faulty.total()} faults caught" + f" ({counts})" * bool(counts))
    return int(plain["pass"] < plain.total())


if __name__ == "__main__":
    sys.exit(main())
