// The top of the page: who leads, the levers, the verdict and the headline figures.

import { html } from "./dom.js";
import { count, duration, lever, number, paged, prose, stop, sum, time } from "./format.js";

const STUCK_SECONDS = 30;

export function heading(status) {
  return [html("h1", {}, status.leader.cluster), html("p", {}, `Led by ${status.leader.name} · ${time(status.at)}`)];
}

/** Each keeps its place, so that a second tap never lands on another. One that would change nothing is disabled. */
export function levers({ paused, scale_down_paused }) {
  return [
    lever("Pause scale-down", "pause/scale-down", { "data-spent": scale_down_paused }),
    lever("Pause", "pause", { "data-spent": paused }),
    lever("Resume", "resume", { "data-spent": !scale_down_paused, class: scale_down_paused && "primary" }),
  ];
}

/** The worst that is true, as a tone, a verdict and its explanation. `lost` says why the leader does not answer. */
export function judge(status, lost) {
  if (lost) {
    const shown = status ? ` This page shows the pool at ${time(status.at)}, and keeps trying.` : "";
    return ["bad", "No contact with the leader", `${stop(lost)} Running jobs do not depend on it.${shown}`];
  }
  const silence = status.answered_at - status.at;
  if (silence > STUCK_SECONDS) {
    return ["bad", "The leader is stuck", `It has decided nothing for ${duration(silence)}. Read its log, or restart it.`];
  }
  const pause = status.paused
    ? ["Scaling is paused", "No worker starts or is retired until you resume. Jobs run on."]
    : status.scale_down_paused && ["Scale-down is paused", "Workers still start, and idle ones stay until you resume."];
  const problems = status.problems.length;
  if (problems) return ["bad", `${count(problems, "problem")} need${problems === 1 ? "s" : ""} attention`, pause && pause.join(". ")];
  const unmatched = sum(status.waiting, (group) => (group.outlook === "never" ? group.jobs : 0));
  const caveat = unmatched > 0 && `But no worker would run ${number(unmatched)} of the waiting jobs. The reasons are below.`;
  return pause ? ["warn", ...pause] : ["good", "The pool is healthy", caveat];
}

export function problems(status, limits) {
  const item = ({ code, message }) => html("li", {}, html("b", {}, code), html("span", {}, prose(message)));
  return status.problems.length > 0 && paged("problems", status.problems, limits, (some) => html("ul", {}, some.map(item)));
}

export function volume({ stale, summary }) {
  return [html("div", { class: "title" }, html("h2", {}, "Storage")), html("p", { class: stale && "warn" }, summary)];
}

export function figures({ jobs, workers, machines }) {
  const queue = (value) => (jobs.stale ? "unknown" : number(value));
  const shown = {
    "Jobs waiting": queue(jobs.idle),
    "Jobs running": queue(jobs.running),
    "Jobs held": queue(jobs.held),
    Workers: number(workers.length),
    Machines: number(machines.length),
    Cores: number(sum(machines, (machine) => machine.cpus)),
  };
  return Object.entries(shown).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
}
