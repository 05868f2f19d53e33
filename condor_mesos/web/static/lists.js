// Why jobs wait, what was decided, and who used the cores.

import { html } from "./dom.js";
import { badge, count, hours, meter, note, number, paged, prose, row, stop, table, time } from "./format.js";

const TROUBLE = ["failed", "problem"];

/** Whether waiting alone does not start these jobs. */
export const needsHelp = ({ state, code }) => state === "held" || ["no_match", "user_budget", "budget"].includes(code);

/** The answers of `why`, those that need help first. The `reader` is not told that they own their jobs. */
export function answers(groups, limits, reader) {
  const whose = ({ owner, user }) => (user === owner ? owner !== reader && owner : `${user}, as ${owner}`);
  const item = (one) => html("li", {},
    badge(count(one.jobs, "job"), one.state === "held" ? "bad" : needsHelp(one) ? "warn" : "busy"),
    html("div", {}, whose(one) && html("b", {}, whose(one)), html("p", {}, prose(one.cause)), html("small", {}, prose(one.advice))),
  );
  const sorted = [...groups].sort((one, other) => needsHelp(other) - needsHelp(one) || other.jobs - one.jobs);
  return paged("waiting", sorted, limits, (some) => html("ul", { class: "list" }, some.map(item)));
}

export function waiting(status, why, limits) {
  if (status.jobs.stale) return note("Unknown, since the view of the queue is stale.");
  if (why instanceof Error) return note(`The reasons are not known just now. ${stop(why.message)}`);
  return why.answers.length ? answers(why.answers, limits) : note("No job waits.");
}

export function decisions({ events }, limits) {
  if (!events.length) return note("Nothing has been decided yet.");
  const item = ({ id, at, kind, message }) => html("li", { "data-key": id },
    html("time", { datetime: new Date(at * 1000).toISOString() }, time(at)),
    html("div", { class: TROUBLE.includes(kind) && "bad" }, prose(message)),
  );
  return paged("decisions", [...events].reverse(), limits, (some) => html("ol", { class: "list" }, some.map(item)));
}

export function usage(byPool, byUser, limits) {
  const title = (...more) => html("div", { class: "title" }, html("h2", {}, "Core-hours"), more);
  const failed = [byPool, byUser].find((one) => one instanceof Error);
  if (failed) return [title(), note(stop(failed.message))];
  const share = (part, whole) => [`${number(Math.round(whole && (100 * Math.min(part, whole)) / whole))}%`, meter(part, whole)];
  const poolRow = (one) => row(one.name, [...[one.paid_core_hours, one.core_hours, one.idle_core_hours].map(hours), share(one.core_hours, one.paid_core_hours)]);
  const userRow = (one) => row(one.name, [number(one.runs), hours(one.core_hours), share(one.core_hours, byUser.total.core_hours)]);
  const part = (kind, items, headings, draw, none) => html("div", {},
    items.length ? paged(kind, items, limits, (some) => table(kind, "hours", headings, some.map(draw))) : note(none),
  );
  return [
    title(note(byPool.since ? `Since ${byPool.since}` : "Since the first record")),
    html("div", { class: "pair" },
      part("Core-hours by pool", byPool.rows, ["Pool", "Paid", "Used", "Idle", "In use"], poolRow, "Nothing has been counted yet."),
      part("Core-hours by user", byUser.rows, ["User", "Runs", "Used", "Share"], userRow, "No job has run yet."),
    ),
  ];
}
