"""Kills real runs at random moments while the logs grow and fork, and checks the totals against the bill.

Run it from the repository's root: `python -m benchmarks.kills`.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta

from tests.logs import claude_answer, claude_path
from tests.support import Machine, file_versions, sums

START = datetime(2026, 8, 25, tzinfo=UTC)
KILLS_BETWEEN_CHECKS = 20


class Logs:
    def __init__(self, machine: Machine, rng: random.Random) -> None:
        self.machine, self.rng = machine, rng
        self.bill: list[int] = []

    def grow(self) -> None:
        """New answers, and copies of old ones that may be earlier and so move an event to another day or month."""
        session = f"s{self.rng.randrange(30)}"
        new = range(len(self.bill), len(self.bill) + 20)
        self.bill += [self.rng.randint(1, 9999) for _ in new]
        for number in (*new, *self.rng.sample(range(len(self.bill)), 5)):
            moment = START + timedelta(minutes=self.rng.randrange(14 * 24 * 60))
            line = claude_answer(number, moment, session=session, fresh=self.bill[number])
            self.machine.append(claude_path(session), line)

    def check(self) -> None:
        expected = {"input": sum(self.bill), "output": 100 * len(self.bill)}
        for table in ("events", "priced_events", "daily", "monthly", "sessions"):
            if (found := sums(self.machine.table(table))) != expected:
                sys.exit(f"{table} holds {found}, and the bill is {expected}.")
        if self.machine.tables() != self.machine.clean_build().tables():
            sys.exit("The tables differ from a clean build's.")


def whole_run(machine: Machine) -> float:
    start = time.perf_counter()
    machine.cli("run")
    return time.perf_counter() - start


def was_killed(machine: Machine, command: str, after_seconds: float) -> bool:
    program = shutil.which("spendlake", path=machine.env["PATH"])
    with subprocess.Popen([program, command], env=machine.env, stdout=subprocess.DEVNULL) as run:
        try:
            if run.wait(after_seconds):
                sys.exit(f"`spendlake {command}` failed after a kill.")
        except subprocess.TimeoutExpired:
            run.kill()
            return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as scratch:
        logs = Logs(machine := Machine(scratch), rng)
        logs.grow()
        seconds, kills, mid_write = whole_run(machine), 0, 0
        while kills < options.kills:
            logs.grow()
            before = file_versions(machine.warehouse)
            # The first third of a run only imports.
            if not was_killed(machine, rng.choice(["run", "run", "backfill"]), seconds * rng.uniform(0.35, 1)):
                continue
            kills += 1
            mid_write += file_versions(machine.warehouse) != before
            for table in ("events", "priced_events"):
                if not machine.table(table)["event_id"].is_unique().all():
                    sys.exit(f"After kill {kills}, {table} holds an event twice.")
            if kills % KILLS_BETWEEN_CHECKS == 0 or kills == options.kills:
                seconds = whole_run(machine)
                logs.check()
    print(f"{kills} kills, {mid_write} of them after the run had begun to write. {len(logs.bill):,} events, all exact.")


if __name__ == "__main__":
    main()
