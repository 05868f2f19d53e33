"""Where each released name is today. All paths are below `condor_mesos`."""

INSTALLER = "apptainer archive cache compiler conda condor consul debian docker download image mesos parallel progress"

# Released modules that are gone, each with the modules that now hold its names.
MODULES: dict[str, tuple[str, ...]] = {
    **{f"local.install.{name}": (f"software.{name}",) for name in (*INSTALLER.split(), "sysroot", "zookeeper")},
    **{name: (f"settings.{name}",) for name in ("knobs", "units", "window")},
    "setting_types": ("settings.types",),
    "settings_file": ("settings.file",),
    "cloud.group": ("cloud.heat.group", "cloud.compute", "cloud.servers"),
    "cloud.members": ("cloud.heat.members", "cloud.marks"),
    "cloud.stack": ("cloud.heat.stack",),
    "cloud.roll": ("cloud.provider",),
    **{f"planner.{name}": (f"planner.workers.{name}",) for name in ("fairness", "retirement", "starvation")},
    **{f"planner.{name}": (f"planner.vms.{name}",) for name in ("drains", "growth", "pools", "spare")},
    "planner.fleet": ("planner.vms.fleet", "planner.vms.removals", "planner.vms.decisions"),
    "planner.machines": ("planner.capacity.agents", "planner.workers.orphans"),
    "planner.planning": ("planner.workers.serving", "planner"),
    "planner.shortlist": ("planner.capacity.shortlist",),
    "planner.supply": ("planner.capacity.slots",),
    **{f"scheduler.{name}": (f"scheduler.leadership.{name}",) for name in ("daemon", "reload", "term")},
    **{f"scheduler.{name}": (f"scheduler.workers.{name}",) for name in ("agents", "framework", "offers", "tasks")},
    "scheduler.admission": ("scheduler.vms.admission",),
    "scheduler.keeper": ("scheduler.vms.reconciler",),
    "scheduler.logbook": ("scheduler.workers.logs", "report.logs"),
    "scheduler.outside": ("scheduler.vms.cloud_work", "scheduler.vms.agent_work", "scheduler.vms.repeater"),
    "scheduler.reminders": ("scheduler.workers.retries",),
    "scheduler.roster": ("scheduler.workers.records",),
    "scheduler.state": ("scheduler.store.state", "scheduler.store.encoding", "report.records"),
    "scheduler.status": ("report.status", "report.problems", "report.records"),
    "scheduler.why": ("report.why", "report.fates", "report.sentences"),
}


def moved(home: str, names: str) -> dict[str, str]:
    return {name: f"{home}.{name}" for name in names.split()}


# By released module, the names that have changed, need an adapter, or have left a module that is still there.
NAMES: dict[str, dict[str, str]] = {
    "cloud.group": {"Raw": "cloud.heat.group.HeatDetails", "HeatGroup": "compat.heat.HeatGroup"},
    "cloud.members": {"Makings": "cloud.compute.ServerSpec"},
    "cloud.roll": {"Roll": "cloud.provider.GroupState", "Group": "compat.reconciler.Group"},
    "cloud.stack": {"State": "cloud.heat.stack.StackState"},
    "condor.demand": moved("condor.verdicts", "CLOCK"),
    "condor.limits": moved("compat.constants", "USER_LIMIT_REACHED") | moved("compat.limits", "Allowances"),
    "condor.matching": moved("condor.gangs", "PARALLEL_UNIVERSE"),
    "deploy.package": moved("compat.wheels", "digest"),
    "deploy.deployment": moved("deploy.draining", "MISSED_WITHIN"),
    "node.cvmfs": {"SQUID_PORT": "node.ports.SQUID"},
    "planner.drains": moved("compat.vms", "review surplus idle has_idled outdated")
    | moved("compat.constants", "SHORTEST_IDLE LONGEST_IDLE")
    | moved("planner.vms.patience", "IDLE_SHARE"),
    "planner.fairness": moved("compat.workers", "Line"),
    "planner.fleet": moved("compat.vms", "Fleet"),
    "planner.growth": moved("compat.vms", "Growth") | moved("compat.constants", "CAPS"),
    "planner.machines": moved("compat.workers", "Machines") | {"Machine": "planner.capacity.agents.AgentRoom"},
    "planner.planning": (
        moved("compat.workers", "Pass obstacles") | moved("compat.vms", "CloudPass") | moved("compat.constants", "FULL")
    ),
    "planner.pools": {
        "Prospect": "planner.vms.pools.NextVm",
        "prospect": "planner.vms.pools.next_vm_of",
        "prospects": "planner.vms.pools.next_vms_of",
    },
    "planner.snapshot": {
        "Memory": "planner.snapshot.VmMemory",
        "Note": "planner.snapshot.VmNote",
        "State": "planner.snapshot.TaskState",
        "Watch": "planner.snapshot.Timers",
    },
    "planner.spare": moved("compat.vms", "Spare") | moved("compat.constants", "FADE"),
    "planner.starvation": moved("compat.workers", "Starvation"),
    "planner.supply": {
        "Arrivals": "planner.capacity.slots.ComingSlots",
        "Vacancies": "planner.capacity.slots.FreeSlots",
        "Vacancy": "planner.capacity.slots.FreeSlot",
    },
    "provision.apt": {"PAUSE": "provision.host.RETRY_SECONDS", "TRIES": "compat.constants.APT_TRIES"},
    "scheduler.journal": {"describe": "report.accounts.describe_events"},
    "scheduler.keeper": moved("compat.reconciler", "Keeper listing") | {"Wish": "scheduler.vms.reconciler.DesiredVms"},
    "scheduler.logbook": {"Logbook": "scheduler.workers.logs.WorkerLogs"},
    "scheduler.meter": moved("report.accounts", "describe_history describe_usage"),
    "scheduler.outside": {
        "Follower": "scheduler.vms.repeater.Repeater",
        "ERRAND_PAUSE": "scheduler.vms.agent_work.PAUSE",
    },
    "scheduler.reminders": {"Reminders": "scheduler.workers.retries.Retries"},
    "scheduler.roster": {"Roster": "scheduler.workers.records.WorkerRecords"},
    "scheduler.state": {"State": "scheduler.store.state.StoredState"},
    "scheduler.store": moved(
        "scheduler.store.zookeeper", "OPERATION_BYTES ROOT TIMEOUT TRANSACTION_BYTES Store batches make_client"
    ),
    "scheduler.vms": {
        "Errands": "scheduler.vms.records.AgentCalls",
        "Vms": "scheduler.vms.records.VmRecords",
        **moved("scheduler.vms.records", "KEPT_BOOTS KEPT_CONSOLE KEPT_FAILURES log new_name"),
    },
    "scheduler.why": moved("compat.constants", "ADVICE BLOCKED_BY CUT STALE") | moved("planner.reasons", "TELL"),
    "settings": moved("settings.model", "GPU_JOBS ORPHAN_GRACE setting"),
}

# By today's module, the renamed members of its classes.
MEMBERS: dict[str, dict[str, str]] = {
    "compat.vms": {
        "CloudPass.warm": "keep_spare_workers",
        "Fleet.prospects": "next_vms",
        "Fleet.sighted": "informed",
        "Growth.prospects": "next_vms",
    },
    "compat.workers": {
        "Machines.places": "workers_left",
        "Pass.arrivals": "starting",
        "Pass.inquire": "learn_unknown",
        "Pass.line": "fair_share",
        "Pass.machines": "agents",
        "Pass.teachers": "expected_ads",
        "Pass.vacancies": "free",
    },
    "planner.actions": {"Plan.watch": "timers"},
    "planner.capacity.agents": {"AgentRoom.places": "workers_left"},
    "planner.snapshot": {"Snapshot.spared": "just_needed", "Snapshot.watch": "timers"},
    "scheduler.core": {"Core.roster": "records"},
    "scheduler.vms.records": {"VmRecords.errands": "agent_calls", "VmRecords.wish": "desired"},
}

# By today's module, the renamed parameters of its functions.
KEYWORDS: dict[str, dict[str, dict[str, str]]] = {
    "cloud.heat.members": {"resources": {"makings": "spec"}},
    "planner.actions": {"Plan.__init__": {"watch": "timers"}},
    "planner.capacity.agents": {"AgentRoom.__init__": {"places": "workers_left"}},
    "planner.snapshot": {"Snapshot.__init__": {"spared": "just_needed", "watch": "timers"}},
    "scheduler.vms.agent_work": {"AgentWork.__call__": {"errands": "calls"}},
    "scheduler.vms.cloud_work": {"CloudWork.__call__": {"wish": "desired"}},
    "scheduler.workers.records": {"WorkerRecords.__init__": {"logbook": "logs"}},
}
