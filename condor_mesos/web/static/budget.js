// The budget's burn-down: what is left on each day, against its last day.

import { html, svg } from "./dom.js";
import { hours } from "./format.js";

const DAY = 86400;
const [LEFT, RIGHT, TOP, HEIGHT, AXIS] = [44, 4, 8, 130, 22];
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });

const seconds = (day) => Date.parse(day) / 1000;
const day = (at) => new Date(at * 1000).toISOString().slice(0, 10);

/** `days` is the ledger's usage by day, if it has answered. */
export function budget(figures, days, now, width) {
  const { total, spent, reserved, exhausted, summary } = figures;
  const title = html("div", { class: "title" }, html("h2", {}, "Budget"), html("p", { class: "note" }, `${hours(Math.max(0, total - spent))} left`));
  const words = html("p", { class: exhausted ? "bad" : figures.vms_stop && "warn" }, summary);
  if (!days?.rows?.length || !total) return [title, words];
  const start = seconds(figures.since ?? days.rows[0].name);
  const empty = figures.runs_out && Math.max(now, seconds(figures.runs_out) + DAY / 2);
  const last = figures.until && seconds(figures.until) + DAY;
  const end = Math.max(now + 3600, start + DAY, last || Math.min(empty || 0, now + 365 * DAY));
  const x = (at) => LEFT + ((width - LEFT - RIGHT) * (Math.max(at, start) - start)) / (end - start);
  const y = (left) => TOP + HEIGHT * (1 - Math.max(0, left) / total);
  const line = (points) => `M${points.map(([at, left]) => `${x(at).toFixed(1)},${y(left).toFixed(1)}`).join("L")}`;
  let left = total;
  const past = days.rows.flatMap((one) => [[seconds(one.name), left], [seconds(one.name) + DAY, (left -= one.cost)]]);
  const present = [now, total - spent];
  const reached = Math.min(empty || end, end);
  const curves = [
    ["used_cores", "Left", [[start, total], ...past.filter(([at]) => at < now), present]],
    empty > now && ["idle_jobs", "At the recent pace", [present, [reached, present[1] * (1 - (reached - now) / (empty - now))]]],
    last > now && ["cores", "Kept for the standing servers", [[now, reserved], [last, 0]]],
  ].filter(Boolean);
  return [title, words, html("figure", {},
    html("figcaption", {}, curves.map(([kind, name]) => html("span", { class: kind }, name))),
    svg("svg", { width: "100%", height: TOP + HEIGHT + AXIS, role: "img", "aria-label": `What is left of the budget, from ${day(start)} to ${day(end - 1)}` },
      [0, total / 2, total].map((value) => [
        svg("path", { class: "grid", d: line([[start, value], [end, value]]) }),
        svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, COMPACT.format(value)),
      ]),
      [[start, "start"], [end - 1, "end"]].map(([at, anchor]) => svg("text", { x: x(at), y: TOP + HEIGHT + AXIS - 4, "text-anchor": anchor }, day(at))),
      svg("path", { class: "cursor", d: `M${x(now)},${TOP}v${HEIGHT}` }),
      curves.map(([kind, , points]) => svg("g", { class: kind }, svg("path", { class: "line", d: line(points) }))),
    ),
  )];
}
