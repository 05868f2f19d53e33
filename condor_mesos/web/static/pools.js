// Each pool's machines, with the VMs that have yet to join, and its workers.

import { html } from "./dom.js";
import { badge, count, duration, facts, lever, meter, note, number, paged, row, sum, table } from "./format.js";

const STATES = {
  bad: ["unreachable", "orphaned", "inactive", "set aside", "backing off"],
  warn: ["draining", "drained", "retiring", "removing"],
  busy: ["ordered", "booting", "starting"],
  good: ["ready", "running", "joined"],
};
const TONES = new Map(Object.entries(STATES).flatMap(([tone, states]) => states.map((state) => [state, tone])));
const RANKS = new Map(Object.values(STATES).flatMap((states, rank) => states.map((state) => [state, rank])));

const state = (one) => badge(one.state, TONES.get(one.state));
const worstFirst = (one, other) => RANKS.get(one.state) - RANKS.get(other.state);
const gibibytes = (one) => `${number(one.memory / 1024)} GiB`;

export function pools(status, filter, limits) {
  const words = filter.toLowerCase().split(/\s+/);
  const matches = (one) => {
    const text = `${one.name} ${one.state} ${one.pool} ${one.machine ?? ""}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const all = withVms(status);
  const names = new Set([...status.pools.map((pool) => pool.name), ...all.map((one) => one.pool)]);
  return [...names].map((name) => {
    const [machines, workers] = [all, status.workers].map((items) => items.filter((one) => one.pool === name));
    const part = (kind, items, headings, draw) => {
      const found = items.filter(matches).sort(worstFirst);
      const drawn = (some) => table(`${kind} of ${name}`, kind.toLowerCase(), headings, some.map(draw));
      const none = note(`No ${kind.toLowerCase()}${items.length ? " match the filter" : ""}.`);
      return html("div", {}, found.length ? paged(`${kind} ${name}`, found, limits, drawn) : none);
    };
    const parts = machines.length + workers.length > 0 && html("div", { class: "pair" },
      part("Machines", machines, ["Machine", "State", "Cores reserved", "Action"], machineRow),
      part("Workers", workers, ["Worker", "State", "Jobs", "Action"], (worker) => workerRow(worker, status.jobs.stale)),
    );
    return html("article", { "data-key": name }, summary(name, machines, workers), parts);
  });
}

/** A VM and its agent share a name. Until the agent joins there is only the VM. */
function withVms({ machines, vms }) {
  const all = new Map(vms.map((vm) => [vm.name, { ...vm, vm }]));
  for (const machine of machines) {
    const vm = all.get(machine.name)?.vm;
    all.set(machine.name, { ...machine, vm, state: vm?.state === "removing" ? vm.state : machine.state });
  }
  return [...all.values()];
}

function summary(name, machines, workers) {
  const joined = machines.filter((one) => one.used);
  const vms = machines.filter((one) => one.vm).length;
  const sizes = facts(
    machines.length > vms && count(machines.length - vms, "machine"),
    vms && count(vms, "VM"),
    workers.length && count(workers.length, "worker"),
    joined.length && `${number(sum(joined, (one) => one.used.cpus))} of ${count(sum(joined, (one) => one.cpus), "core")} reserved`,
  );
  return html("div", { class: "summary" }, html("h3", {}, name), note(sizes || "No machines"));
}

function machineRow(machine) {
  const { name, used, cpus, gpus, vm } = machine;
  const detail = facts(used && gibibytes(machine), gpus && count(gpus, "GPU"), vm?.zone, vm && `${duration(vm.age_seconds)} old`);
  const cores = used && [`${number(used.cpus)} / ${number(cpus)}`, meter(used.cpus, cpus)];
  const button = ["draining", "drained", "set aside"].includes(machine.state)
    ? action("Undrain", name, `It gets workers again${vm ? ", unless the scheduler has its own reason to remove it" : ""}.`)
    : action("Drain", name, `It gets no new worker, and its workers end after their jobs.${vm ? " Then the VM is deleted." : ""}`);
  return row(name, [state(machine), cores, machine.state !== "removing" && button], detail, vm?.reason);
}

function workerRow(worker, stale) {
  const detail = facts(worker.machine, count(worker.cpus, "core"), gibibytes(worker), worker.gpus && count(worker.gpus, "GPU"));
  const button = action("Drain", worker.name, "It takes no new job, and ends after its last one. This cannot be undone.");
  return row(worker.name, [state(worker), stale ? "?" : worker.jobs ?? "–", worker.state !== "retiring" && button], detail);
}

function action(verb, name, consequence) {
  const path = `${verb.toLowerCase()}/${encodeURIComponent(name)}`;
  return lever(verb, path, { "aria-label": `${verb} ${name}`, "data-consequence": consequence });
}
