// Asks the leader, draws the page from the answers, and carries out what the reader presses.

import { ask, followLeader } from "./ask.js";
import { budget } from "./budget.js";
import { html, patch } from "./dom.js";
import { note, PAGE, prose } from "./format.js";
import * as health from "./health.js";
import * as lists from "./lists.js";
import { plot } from "./plot.js";
import { pools } from "./pools.js";

const [INTERVAL, LEDGER_INTERVAL, NOTICE_TIME] = [2000, 10000, 8000];
const SOURCES = { status: "status", history: "history", events: "events?limit=100" };

const $ = (id) => document.getElementById(id);
const limits = new Map();
const slow = {}; // The answers that HTCondor or the ledger gives, or their errors. The rest does not wait for them.
const busy = new Set();
let [answers, lost, pointer, poller, noticeTimer] = [];
let [round, ledgerAt] = [0, 0];

/** A newer call overtakes an older one, so that a slow answer never undoes a change on the page. */
async function refresh() {
  clearTimeout(poller);
  const mine = ++round;
  const fetched = Object.entries(SOURCES).map(async ([name, path]) => [name, await ask(path)]);
  const outcome = await Promise.all(fetched).then(Object.fromEntries, (error) => error);
  if (mine !== round) return;
  if (outcome.status === 401) return location.reload(); // The login has ended, so this gives the login page.
  if (outcome.status === 503) followLeader();
  [answers, lost] = outcome instanceof Error ? [answers, outcome.message] : [outcome, ""];
  if (!document.hidden) poller = setTimeout(refresh, INTERVAL);
  draw();
  if (lost) return;
  askSlowly({ why: "why" });
  if (Date.now() - ledgerAt < LEDGER_INTERVAL) return;
  ledgerAt = Date.now();
  const usage = (by) => `ledger/usage?by=${by}&since=${answers.status.budget?.since ?? ""}`;
  askSlowly({ pools: usage("pool"), users: usage("user"), ...(answers.status.budget && { days: usage("day") }) });
}

async function askSlowly(paths) {
  for (const [name, path] of Object.entries(paths).filter(([name]) => !busy.has(name))) {
    busy.add(name);
    slow[name] = await ask(path).catch((error) => error);
    busy.delete(name);
  }
  draw();
}

function draw() {
  const status = answers?.status;
  const [tone, verdict, explanation] = health.judge(status, lost);
  document.title = `${verdict} · ${status?.leader.cluster ?? "condor-mesos"}`;
  document.body.classList.toggle("lost", Boolean(lost));
  $("health").className = tone;
  patch($("verdict"), verdict);
  patch($("problems"), explanation && note(explanation), !lost && health.problems(status, limits));
  if (!answers) return;
  $("pool").hidden = false;
  patch($("heading"), health.heading(status));
  patch($("levers"), health.levers(status));
  patch($("figures"), health.figures(status));
  drawPlot();
  patch($("pools"), pools(status, $("filter").value, limits));
  if (slow.why) patch($("waiting"), lists.waiting(status, slow.why, limits));
  $("budget").hidden = !status.budget;
  if (status.budget) patch($("budget"), budget(status.budget, slow.days, status.at, $("plot").clientWidth));
  $("volume").hidden = !status.volume;
  if (status.volume) patch($("volume"), health.volume(status.volume));
  patch($("decisions"), lists.decisions(answers.events, limits));
  if (slow.users) patch($("usage"), lists.usage(slow.pools, slow.users, limits));
  for (const button of document.querySelectorAll("[data-lever]")) button.ariaDisabled = lost || button.dataset.spent ? "true" : null;
}

function drawPlot() {
  if (answers) patch($("plot"), plot(answers.history, answers.status.at, Number($("span").value), $("plot").clientWidth, pointer));
}

function confirmed(button) {
  const dialog = $("confirm");
  patch($("question"), `${button.ariaLabel}?`);
  patch($("consequence"), button.dataset.consequence);
  patch($("proceed"), button.textContent);
  dialog.showModal();
  return new Promise((resolve) => (dialog.onsubmit = ({ submitter }) => resolve(submitter.id === "proceed")));
}

async function pull(button) {
  const { lever, consequence } = button.dataset; // Now, since the button may change while the question is open.
  if (consequence && !(await confirmed(button))) return;
  const [tone, message] = await ask(lever, { method: "POST" }).then(({ message }) => ["good", message], (error) => ["bad", error.message]);
  $("notice").replaceChildren(html("p", { class: tone }, prose(message)));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => $("notice").replaceChildren(), NOTICE_TIME);
  await refresh();
}

function showMore(key) {
  limits.set(key, 4 * (limits.get(key) ?? PAGE));
  draw();
}

function point(event) {
  pointer = event.type === "pointerleave" ? undefined : event.clientX - $("plot").getBoundingClientRect().left;
  drawPlot();
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.lever && !target.ariaDisabled) pull(target);
  if (target.dataset.more) showMore(target.dataset.more);
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
window.addEventListener("resize", () => answers && draw());
$("filter").addEventListener("input", draw);
$("span").addEventListener("change", drawPlot);
for (const type of ["pointerdown", "pointermove", "pointerleave"]) $("plot").addEventListener(type, point);
refresh();
