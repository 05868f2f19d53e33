// A user's own page. Its token follows the # of the address, which the browser sends to no server.

import { ask, followLeader } from "./ask.js";
import { html, patch } from "./dom.js";
import { badge, count, date, duration, facts, hours, meter, note, number, PAGE, paged, prose, row, stop, sum, table } from "./format.js";
import { answers, needsHelp } from "./lists.js";

const [INTERVAL, ROUNDS_PER_USAGE] = [3000, 10];

const $ = (id) => document.getElementById(id);
const token = location.hash.slice(1).replace(/[^\w.-]/g, "") || "none";
const limits = new Map();
let [jobs, account, error, poller] = [];
let round = 0;

async function refresh() {
  clearTimeout(poller);
  try {
    jobs = await ask("me/jobs", { token });
    if (!account || ++round % ROUNDS_PER_USAGE === 0) account = await ask("me/usage", { token });
    error = undefined;
  } catch (caught) {
    error = caught;
    if (error.status === 401) [jobs, account] = [];
    if (error.status === 503) followLeader();
  }
  clearTimeout(poller);
  if (!document.hidden && error?.status !== 401) poller = setTimeout(refresh, INTERVAL);
  draw();
}

function judge() {
  if (error?.status === 401) return ["bad", "This link does not work", error.message];
  if (error) return ["bad", "No contact with the pool", `${stop(error.message)} Running jobs go on, and this page keeps trying.`];
  if (!jobs.running || jobs.waiting.some((one) => one.code === "stale")) return ["bad", "HTCondor does not answer", "Your jobs are not lost. Tell the operator if this lasts."];
  const total = (wanted) => sum(jobs.waiting.filter(wanted), (one) => one.jobs);
  const [held, idle] = ["held", "idle"].map((state) => total((one) => one.state === state));
  const running = sum(jobs.running, (one) => one.jobs);
  const parts = [running && `${number(running)} running`, idle && `${number(idle)} waiting`, held && `${number(held)} held`].filter(Boolean);
  const stuck = total(needsHelp);
  if (!parts.length) return ["good", "You have no job in the queue"];
  return [stuck ? "warn" : "good", parts.join(", "), stuck && `${count(stuck, "job")} will not start until something is done. The causes are below.`];
}

function draw() {
  const [tone, verdict, explanation] = judge();
  document.title = `${verdict} · Your jobs`;
  document.body.classList.toggle("lost", Boolean(error));
  $("health").className = tone;
  patch($("verdict"), verdict);
  patch($("problems"), explanation ? note(prose(explanation)) : []);
  $("pool").hidden = !jobs;
  if (!jobs) return;
  patch($("heading"), html("h1", {}, `${jobs.user} on ${jobs.cluster}`), html("p", {}, `This link works until ${date(jobs.expires_at)}.`));
  patch($("waiting"), jobs.waiting.length ? answers(jobs.waiting, limits, jobs.user) : note("No job of yours waits."));
  patch($("running"), running(jobs.running));
  if (!account) return;
  patch($("usage"), usage(account));
  patch($("report"), report(account.report));
}

function running(clusters) {
  if (!clusters?.length) return note(clusters ? "No job of yours runs." : "Unknown, since HTCondor does not answer.");
  const line = (one) => row(`Cluster ${one.cluster}`, [number(one.jobs), number(one.cores), duration(one.longest_seconds)], one.program);
  return paged("running", clusters, limits, (some) => table("Running jobs", "", ["Submit", "Jobs", "Cores", "Longest"], some.map(line)));
}

function usage({ usage: { rows, total }, allowance, budget }) {
  const most = Math.max(...rows.map((day) => day.core_hours));
  const line = (day) => row(day.name, [number(day.runs), [hours(day.core_hours), meter(day.core_hours, most)]]);
  const days = (some) => table("Core-hours by day", "", ["Day (UTC)", "Runs", "Core-hours"], some.map(line));
  return [
    html("p", {}, `Your jobs have had ${hours(total.core_hours)} core-hours.`),
    allowance && html("p", {}, `You have used ${hours(allowance.used)} of your budget of ${hours(allowance.asked)}.`, meter(allowance.used, allowance.asked)),
    budget && note(`For the whole pool: ${budget}`),
    rows.length > 0 && paged("days", [...rows].reverse(), limits, days),
  ];
}

function report({ submits, wasted_core_hours: wasted, core_hours: all }) {
  if (!submits.length) return note("No run of yours has ended yet.");
  const size = (mebibytes) => (mebibytes < 1024 ? `${number(Math.ceil(mebibytes))} MiB` : `${number(mebibytes / 1024)} GiB`);
  const fit = (name, { asked, used }, say) => html("div", {},
    html("dt", {}, name),
    html("dd", {}, used === null ? "Not measured" : asked < 1 ? say(used) : [`${say(used)} of ${say(asked)}`, meter(used, asked)]),
  );
  const item = (one) => html("li", { "data-key": `${one.name} ${one.program}` },
    html("h3", {}, one.name, html("small", {}, facts(count(one.jobs, "job"), `${hours(one.wasted_core_hours)} of ${hours(one.core_hours)} core-hours wasted`)), html("small", {}, one.program),
      one.outgrew.map((name) => badge(`Held for ${name}`, "bad"))),
    html("dl", {}, fit("Cores", one.cores, number), fit("Memory", one.memory, size), fit("Disk", one.disk, size)),
    one.requests.length > 0 && html("pre", { "aria-label": "The requests for next time" }, ["# Next time", ...one.requests].join("\n")),
  );
  return [
    html("p", {}, `Of ${hours(all)} core-hours in finished runs, ${hours(wasted)} went to cores that did nothing.`),
    paged("report", submits, limits, (some) => html("ul", { class: "submits" }, some.map(item))),
  ];
}

document.addEventListener("click", ({ target: { dataset } }) => {
  if (!dataset.more) return;
  limits.set(dataset.more, 4 * (limits.get(dataset.more) ?? PAGE));
  draw();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
window.addEventListener("hashchange", () => location.reload());
refresh();
