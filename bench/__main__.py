"""Runs the benchmarks, or those named, and prints one table. It fails if a target is missed."""

import sys

from bench import compact, dashboard, dial, elastic, fleet, ledger, reaction, scale, throughput, traces
from bench.results import table

ALL = reaction.single, reaction.ramp, reaction.peers, scale.planning, scale.long_queue, scale.adoption, scale.failover
ALL += dashboard.page_load, elastic.heat_call, traces.replays, traces.replay_time, throughput.throughput
ALL += reaction.single_container, throughput.container_throughput, scale.crowded_queue, dial.eagerness
ALL += elastic.from_zero, fleet.heat_fleet, fleet.nova_fleet, fleet.fake_fleet, fleet.quiet_hour
ALL += compact.compact_memory, ledger.ledger_year
BY_NAME = {benchmark.__name__: benchmark for benchmark in ALL}

if unknown := set(sys.argv[1:]) - BY_NAME.keys():
    sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {' '.join(BY_NAME)}")
rows = []
for name in sys.argv[1:] or BY_NAME:
    print(f"Running {name}", file=sys.stderr, flush=True)
    rows += (new := BY_NAME[name]())
    print(*(f"  {' | '.join(row.cells())}" for row in new), sep="\n", file=sys.stderr, flush=True)
print(table(rows))
sys.exit(not all(row.met for row in rows))
