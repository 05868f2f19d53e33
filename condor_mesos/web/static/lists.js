// Why jobs wait, what was decided, and who used the cores.

import { html } from "./dom.js";
import { badge, count, date, facts, meter, note, number, paged, prose, row, sentence, sum, table, time } from "./format.js";

const TROUBLE = ["failed", "problem"];
const HOURS = new Intl.NumberFormat("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 });

export function waiting(status, limits) {
  const { stale, held } = status.jobs;
  if (stale) return note("Unknown, since the view of the queue is stale.");
  const holds = held > 0 && note(prose(`${count(held, "job")} ${held === 1 ? "is" : "are"} held. \`condor-mesos why\` gives the reasons.`));
  if (!status.waiting.length) return holds || note("No job waits.");
  const item = ({ jobs, job_ids, outlook, reason }) => html("li", {},
    badge(count(jobs, "job"), outlook === "soon" ? "busy" : "warn"),
    html("div", {}, prose(sentence(reason)), html("small", {}, `Among ${job_ids}`)),
  );
  const largestFirst = [...status.waiting].sort((one, other) => other.jobs - one.jobs);
  return [paged("waiting", largestFirst, limits, (some) => html("ul", { class: "list" }, some.map(item))), holds];
}

export function decisions({ events }, limits) {
  if (!events.length) return note("Nothing has been decided yet.");
  const item = ({ id, at, kind, message }) => html("li", { "data-key": id },
    html("time", { datetime: new Date(at * 1000).toISOString() }, time(at)),
    html("div", { class: TROUBLE.includes(kind) && "bad" }, prose(message)),
  );
  return paged("decisions", [...events].reverse(), limits, (some) => html("ol", { class: "list" }, some.map(item)));
}

export function usage({ since, users, pools, by_user_and_pool }, limits) {
  const hours = (value) => (value < 1 ? value.toFixed(2) : HOURS.format(value));
  const share = (part, whole) => [`${number(Math.round(whole && (100 * part) / whole))}%`, meter(part, whole)];
  const mostFirst = (items) => [...items].sort((one, other) => other.used_core_hours - one.used_core_hours);
  const total = sum(users, (user) => user.used_core_hours);
  const poolRow = ({ name, used_core_hours: used, idle_core_hours: idle }) => row(name, [hours(used), hours(idle), share(used, used + idle)]);
  const userRow = ({ name, used_core_hours: used }) => {
    const where = mostFirst(by_user_and_pool.filter((one) => one.user === name));
    return row(name, [hours(used), share(used, total)], facts(...where.map((one) => `${one.pool} ${hours(one.used_core_hours)}`)));
  };
  const part = (kind, items, headings, draw, none) => html("div", {},
    items.length ? paged(kind, mostFirst(items), limits, (some) => table(kind, "hours", headings, some.map(draw))) : note(none),
  );
  return [
    html("div", { class: "title" }, html("h2", {}, "Core-hours"), since > 0 && note(`Since ${date(since)}`)),
    html("div", { class: "pair" },
      part("Core-hours by pool", pools, ["Pool", "Used", "Idle", "In use"], poolRow, "Nothing has been counted yet."),
      part("Core-hours by user", users, ["User", "Used", "Share"], userRow, "No job has run yet."),
    ),
  ];
}
