"""`simulate`: its figures, the files that it reads, and the errors that it gives."""

import gzip
import json
import math
import re
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from bench import traces
from condor_mesos import planner
from condor_mesos.cli.main import main
from condor_mesos.planner.actions import Plan
from condor_mesos.planner.resources import Resources
from condor_mesos.settings import Settings
from condor_mesos.simulate import report, trace
from condor_mesos.simulate.replay import replay
from condor_mesos.simulate.scenario import scenario


def swf(submit, run, cores=1, kilobytes=-1):
    return f"1 {submit} 0 {run} {cores} -1 -1 {cores} -1 {kilobytes} 1 1 1 -1 1 1 -1 -1\n"


SWF = "; Computer: Zürich\n; UnixStartTime: 1000\n" + swf(0, 1800, 2) + swf(5, 0) + swf(7200, 900, 8, 512 * 1024)
ADS = [
    {"QDate": 8200, "RemoteWallClockTime": 900.0, "RequestCpus": 8, "RequestMemory": 4096, "Cmd": "a = b"},
    {"QDate": 1005, "RemoteWallClockTime": 9000.0, "JobUniverse": 7},
    {
        "QDate": 1000,
        "RemoteWallClockTime": 1800.0,
        "RequestCpus": 2,
        "RequestMemory": "/Expr(ifthenelse(MemoryUsage =!= undefined,MemoryUsage,128))/",
        "MemoryProvisioned": 2048,
    },
]
JSON = json.dumps(ADS, indent=2)
LONG = "\n".join("".join(f"{name} = {value}\n" for name, value in ad.items()) for ad in ADS)
SACCT = """JobID|Submit|Elapsed|ReqTRES
7|1970-01-01T00:16:40|00:30:00|billing=2,cpu=2,mem=2G,node=1
7.batch|1970-01-01T00:16:40|00:30:00|
8|1970-01-01T00:16:45|00:00:00|cpu=1,mem=1G,node=1
9_1|1970-01-01T02:16:40|15:00|cpu=8,mem=4096M,node=1
"""
SACCT_TABLE = """JobID                     Submit               Start                 End  ReqCPUS     ReqMem
------------ ------------------- ------------------- ------------------- -------- ----------
7            1970-01-01T00:16:40 1970-01-01T23:45:00 1970-01-02T00:15:00        2        1Gc
8            1970-01-01T00:16:45             Unknown             Unknown        1        1Gn
9            1970-01-01T02:16:40 1970-01-01T02:16:40 1970-01-01T02:31:40        8        4Gn
"""
JOBS = [trace.Job(1000, 1800, Resources(2, 2048, 1)), trace.Job(8200, 900, Resources(8, 4096, 1))]


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *options, **configs):
        (tmp_path / "trace").write_bytes(content.encode() if isinstance(content, str) else content)
        for name, text in configs.items():
            (tmp_path / name).write_text(text)
            options += ("--config", name)
        return CliRunner().invoke(main, ["simulate", "trace", *options], catch_exceptions=False)

    return run


@pytest.fixture
def figures(simulate):
    return lambda content, *options, **configs: json.loads(simulate(content, "--json", *options, **configs).stdout)


def test_the_figures_are_those_worked_out_by_hand(figures):
    result = figures(SWF + swf(9000, 60, 33))
    paid = 2 * (120 + 1800 + 60) + 8 * (120 + 900 + 60)
    assert (result["jobs"], result["jobs_skipped"], result["jobs_without_pool"], result["boots"]) == (2, 1, 1, 2)
    assert (result["mean_wait_seconds"], result["paid_core_hours"], result["work_core_hours"]) == (120, paid / 3600, 3)
    assert result["waste"] == pytest.approx(paid / 3600 / 3 - 1, abs=1e-6)


def test_the_times_to_boot_and_to_start_a_worker_add_up(figures):
    assert figures(SWF, "--boot-time", "5m", "--worker-start-time", "3")["mean_wait_seconds"] == 303


def test_settings_files_are_compared_side_by_side(figures, simulate, tmp_path):
    configs = {
        "warm": "pools: {a: {flavor: x, cpus: 8, min: 1, cost: 0.5}}",
        "tiny": "pools: {a: {flavor: small}}",
        "<patient>": "machine_idle_timeout: 1h",
    }
    warm, tiny, patient = figures(SWF, **configs)
    assert (warm["config"], warm["mean_wait_seconds"], warm["boots"]) == ("warm", 0, 1)
    assert warm["cost"] == pytest.approx(warm["paid_core_hours"] / 16, abs=1e-5)
    assert (tiny["jobs"], tiny["jobs_without_pool"]) == (1, 1)
    assert patient["paid_core_hours"] == pytest.approx(3 + 10 * (1 + 120 / 3600))
    lines = [line.split() for line in simulate(SWF, "--plot", "plot.svg", **configs).stdout.splitlines()]
    assert (lines[0], lines[1][-3:]) == (list(configs), ["2", "1", "2"])
    assert set(configs) <= set(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())


def test_a_sweep_gives_what_each_eagerness_gives_alone_and_plots_them(figures, simulate, tmp_path):
    jobs = "".join(swf(500 * number, 300) for number in range(10))
    points = figures(jobs, "--sweep")
    assert [point.pop("eagerness") for point in points] == list(range(11))
    assert (points[5], points[9]) == (figures(jobs), figures(jobs, defaults="eagerness: 9"))
    assert points[0]["waste"] < points[10]["waste"] and points[0]["mean_wait_seconds"] > points[10]["mean_wait_seconds"]
    printed = simulate(jobs + swf(0, 5, 64), "--sweep", "--plot", "curve.svg", **{"[b]<ours>": "eagerness: 2"}).stdout
    assert "With [b]<ours>, eagerness is 2. Jobs run: 10. Jobs that no pool could run: 1." in " ".join(printed.split())
    assert printed.splitlines()[-1].split()[:2] == ["10", f"{points[10]['mean_wait_seconds']:.1f}"]
    texts = set(ElementTree.parse(tmp_path / "curve.svg").getroot().itertext())
    runs = [[*map(int, text.split("-"))] for text in texts if re.fullmatch(r"\d+(-\d+)?", text)]
    assert "[b]<ours>" in texts and sorted(n for run in runs for n in range(run[0], run[-1] + 1)) == [*range(11)]


def test_points_that_lie_together_share_one_label():
    points = [{"eagerness": n, "mean_wait_seconds": 100 - 50 * (n > 3), "waste": 0.1 + n / 1e5} for n in range(11)]
    points[0]["waste"] = 0.9
    assert re.findall(r'dy="-5">(.*)</text>', report.plot_curves({"ours": points})) == ["0", "1-3", "4-10"]


@pytest.mark.parametrize("values", [[120, 120], [0, 0.001], [-12.5, 643], [9.9, 73.4]])
def test_the_axes_of_a_sweep_hold_every_point(values):
    ticks = report.ticks(values)
    assert ticks[0] <= min(values) and max(values) < ticks[-1] and len(ticks) < 10


def test_whole_periods_are_billed_and_a_later_job_finds_the_vm_that_is_paid(figures):
    result = figures(swf(0, 300) + swf(3000, 300), hourly="billing_period: 1h")
    assert (result["boots"], result["paid_core_hours"], result["mean_wait_seconds"]) == (1, 2, 60)


def test_the_idle_time_follows_the_boot_time(figures):
    result = figures(swf(0, 300), "--boot-time", "10m")
    assert result["paid_core_hours"] * 3600 == pytest.approx(2 * (600 + 300 + 300), abs=0.01)


def test_the_plot_keeps_a_short_peak():
    samples = [report.Sample(0, 2, 0, 0), report.Sample(500.2, 2, 1, 9), report.Sample(500.3, 2, 0, 0)]
    paid, busy, idle = report.peaks([*samples, report.Sample(800, 0, 0, 0)], 0, 800)
    assert (set(paid), sum(busy), idle[499:502]) == ({2}, 1, [0, 9, 0])


def test_at_a_cap_jobs_run_in_the_order_of_their_submission(figures):
    result = figures(swf(0, 1000, 2) + swf(1, 100, 2) + swf(2, 10), one="pools: {a: {flavor: small, max: 1}}")
    assert result["mean_wait_seconds"] == pytest.approx((120 + 1119 + 1218) / 3)


def test_a_job_takes_the_worker_with_less_free_memory_and_leaves_the_larger_gap(figures):
    requests = [(0, 1, 24), (1000, 4, 12), (2000, 1, 6), (3000, 2, 20)]
    ads = [
        {"QDate": at, "RemoteWallClockTime": 9000, "RequestCpus": cores, "RequestMemory": gigabytes * 1024}
        for at, cores, gigabytes in requests
    ]
    assert figures(json.dumps(ads), one="pools: {a: {flavor: medium}}\neagerness: 0")["boots"] == 2


def test_of_equally_full_workers_a_job_takes_the_one_whose_jobs_began_last(figures):
    jobs = swf(0, 9000, 1) + swf(0, 2000, 7) + swf(1000, 5000, 6) + swf(3000, 6000, 5) + swf(4000, 5000, 1)
    result = figures(jobs, one="pools: {a: {flavor: medium}}\neagerness: 0")
    assert result["paid_core_hours"] == pytest.approx(8 * (9120 + 5120) / 3600, rel=0.02)


def test_a_gpu_pool_runs_only_gpu_jobs(figures):
    ads = [{"QDate": 0, "RemoteWallClockTime": 600, "RequestGPUs": gpus} for gpus in (1, 0)]
    result = figures(json.dumps(ads), both="pools: {a: {flavor: small}, b: {flavor: medium, gpus: 1}}")
    assert (result["jobs"], result["boots"]) == (2, 2)


def test_every_decision_is_the_planners(monkeypatch):
    monkeypatch.setattr(planner, "plan", lambda *_: Plan())
    log = replay(JOBS, scenario(Settings()))
    assert (log.boots, log.started) == (0, [])


def test_a_pass_every_second_gives_what_passes_on_events_give(monkeypatch):
    loaded, real = trace.Trace(traces.steady_jobs(60), 0), planner.plan

    def eager(snapshot, settings, now):
        plan = real(snapshot, settings, now)
        plan.next_at = now + 1 if snapshot.cloud.vms or plan.orders else math.inf
        return plan

    on_events = traces.wait_and_waste(loaded)
    monkeypatch.setattr(planner, "plan", eager)
    assert traces.wait_and_waste(loaded) == pytest.approx(on_events, rel=0.02)


AS_SAVED = {
    "clean": str.encode,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Latin-1": lambda text: text.encode("latin-1"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "spaces": lambda text: ("\n\n" + text.replace("\n", " \t\n  ")).encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "quoted numbers": lambda text: text.replace("1800.0", "1800").replace("1800", '"1800"').encode(),
    "lower case": lambda text: text.replace("QDate", "qdate").encode(),
}
FORMS = {
    "SWF": SWF,
    "-long": LONG,
    "-json": JSON,
    "-jsonl": "".join(json.dumps(ad) + "\n" for ad in ADS),
    "two lists": json.dumps(ADS[:1]) + json.dumps(ADS[1:]),
    "a cluster's values first": LONG.replace("QDate", "ProcId = -1\nRequestCpus = 1\nProcId = 0\nQDate"),
    "sacct --parsable2": SACCT,
    "sacct --parsable": SACCT.replace("\n", "|\n") + "||||\n",
    "sacct under its command": "# A year\n[ada@login ~]$ sacct -P -o jobid,submit,elapsed,reqtres\n" + SACCT,
    "history file": LONG.replace("\n\n", "\n*** Offset = 0 ClusterId = 1\n"),
}


@pytest.mark.parametrize("saved", AS_SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_each_format_as_people_save_it_gives_the_same_jobs(tmp_path, form, saved):
    (tmp_path / "trace").write_bytes(AS_SAVED[saved](FORMS[form]))
    assert trace.read(tmp_path / "trace") == (JOBS, 1)


@pytest.mark.parametrize("saved", ["clean", "BOM", "UTF-16", "CRLF", "gzip", "no last newline"])
def test_the_table_of_sacct_gives_the_same_jobs(tmp_path, saved):
    (tmp_path / "trace").write_bytes(AS_SAVED[saved](SACCT_TABLE))
    assert trace.read(tmp_path / "trace") == (JOBS, 1)


@pytest.mark.parametrize("gpus", ["gres/gpu=3", "gres/gpu:a100=2,gres/gpu:t4=1", "gres/gpu:a100=3,gres/gpu=3"])
def test_sacct_gives_days_and_gpus_of_any_type(tmp_path, gpus):
    (tmp_path / "trace").write_text(f"JobID|Submit|Elapsed|AllocTRES\n1|60|2-01:00:00|cpu=4,mem=1.50G,{gpus}\n")
    assert trace.read(tmp_path / "trace").jobs == [trace.Job(60, 49 * 3600, Resources(4, 1536, 1, 3))]


@pytest.mark.parametrize("gres", ["gpu:v100:2|", "gpu,gpu:k80|gpu:9", "|gpu:4"])
def test_an_older_sacct_gives_memory_and_gpus_for_each_node(tmp_path, gres):
    header = "JobID|Submit|Elapsed|NCPUS|ReqMem|ReqNodes|ReqGRES|AllocGRES"
    (tmp_path / "trace").write_text(f"{header}\n1|60|01:00|2|1Gn|2|{gres}\n")
    assert trace.read(tmp_path / "trace").jobs == [trace.Job(60, 60, Resources(2, 2048, 1, 4))]


def test_jobs_of_one_second_are_in_the_order_of_their_ids(tmp_path):
    ads = [{"QDate": 5, "ClusterId": 1, "ProcId": number, "RemoteWallClockTime": 9 - number} for number in (1, 2, 0)]
    (tmp_path / "trace").write_text(json.dumps(ads))
    assert [job.run for job in trace.read(tmp_path / "trace").jobs] == [9, 8, 7]


REFUSED = [
    ("", "holds no job that ran"),
    ("[]", "holds no job that ran"),
    (swf(0, 0), "holds no job that ran"),
    (SWF + "1 2 3\n", "line 6 has 3 fields"),
    (swf(0, "1,5"), "line 1, field 4 is '1,5'"),
    (swf(0, "nan"), "field 4 is 'nan'"),
    (swf("1e300", 5), "field 2 is '1e300'"),
    (" ID     OWNER   SUBMITTED\n", "condor_history -long"),
    (bytes(range(256)), "Give an SWF log"),
    (gzip.compress(SWF.encode())[:-9], "cut short"),
    (JSON[:-9], "not valid JSON"),
    ("[" * 100_000, "not valid JSON"),
    ("[1]", "job 1 has no QDate"),
    ("QDate = 5\n", "the job at line 1 has no RemoteWallClockTime"),
    (LONG.replace("\n\n", "\n"), "Put an empty line between jobs"),
    (LONG + "oops\n", "is not `Name = value`"),
    (LONG.replace("RequestCpus = 8", "RequestCpus = 8,0"), "RequestCpus"),
    (swf(0, 5, 64), "no job of trace runs"),
    ("ProcId = 0\n" + LONG.replace("QDate", "ProcId = 1\nQDate"), "line 2 repeats 'ProcId = 1'"),
    ("JobID|JobName|State\n1|a|COMPLETED\n", "a replay needs the column Submit"),
    (SACCT.replace("ReqTRES", "Comment"), "a replay needs the jobs' cores"),
    ("Submit|Elapsed|NCPUS\n60|01:00|2\n", "the whole of the column JobID"),
    ("JobID|Submit|Elapsed|NCPUS\n4812345_100+|60|01:00|2\n", "to tell a job from its steps"),
    (SACCT.partition("\n")[2], "sacct's header is missing"),
    (SACCT + "10|1970\n", "line 6 has 2 fields, and the header has 4"),
    (SACCT.replace("1970-01-01T02:16:40", "Ystday 02:16"), "Unset SLURM_TIME_FORMAT"),
    (SACCT.replace("mem=2G,node=1", "+"), "cuts 'billing=2,cpu=2,+' short"),
]


@pytest.mark.parametrize(("content", "advice"), REFUSED, ids=[advice for _, advice in REFUSED])
def test_a_bad_trace_is_refused_with_advice(simulate, content, advice):
    result = simulate(content)
    assert (result.exit_code, result.stdout) == (1, "")
    assert advice in result.stderr


@pytest.mark.parametrize(
    ("limit", "content"),
    [("MAX_JOBS", SWF * 70), ("MAX_BYTES", SWF * 2), ("MAX_BYTES", gzip.compress(b" " * 9999, mtime=0))],
)
def test_a_trace_past_a_limit_is_refused(simulate, monkeypatch, limit, content):
    monkeypatch.setattr(trace, limit, 200)
    assert "the limit of" in simulate(content).stderr


@pytest.mark.parametrize(
    ("options", "config", "advice"),
    [
        ([], "pools: {a: {flavor: m1.huge}}", "such as `cpus: 8`"),
        ([], "pools: {a: {flavor: small, takes: TARGET.Fast}}", "to all or gpu"),
        ([], "max_cores: 1", "Check the pools' sizes"),
        (["--boot-time", "1h"], "", "shorter than machine_join_timeout (15m)"),
        (["--boot-time", "soon"], "", "such as 90 (seconds)"),
        (["--plot", "plot.png"], "", "ends in .svg"),
        (["--sweep"], "{spare_cores: 0, machine_idle_timeout: 5m}", "eagerness changes nothing"),
        (["--config", "absent"], "", "Cannot read absent"),
    ],
)
def test_bad_options_are_refused_with_advice(simulate, options, config, advice):
    result = simulate(SWF, *options, config=config)
    assert result.exit_code and advice in result.stderr


def test_a_quiet_pools_vm_is_paid_only_until_its_job_finds_room_elsewhere(figures):
    lone = "".join(swf(3600 * hour, 60) for hour in range(12))
    overlap = swf(50_000, 300, 2) + swf(50_400, 600, 2)
    paid = 2 * (12 * (120 + 60 + 60) + (120 + 300 + 600 + 60) + 20)
    assert figures(lone + overlap)["paid_core_hours"] == pytest.approx(paid / 3600, abs=1e-5)
