// Numbers and times in words, and the small parts that several sections share.

import { html } from "./dom.js";

export const PAGE = 8;

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const HOURS = new Intl.NumberFormat("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DATE = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

export const number = (value) => NUMBER.format(value);
export const hours = (value) => (value < 1 ? value.toFixed(2) : value < 100 ? HOURS.format(value) : number(Math.round(value)));
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
export const stop = (text) => text.replace(/\.?$/, ".");
export const date = (at) => DATE.format(at * 1000);
export const time = (at) => (Date.now() / 1000 - at < 43200 ? CLOCK.format(at * 1000) : date(at));

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part));
export const facts = (...parts) => parts.filter(Boolean).map((part) => part.replaceAll(" ", "\u00a0")).join("\u00a0· ");
export const note = (text) => html("p", { class: "note" }, text);
export const badge = (text, tone) => html("span", { class: `badge ${tone}` }, text);
export const meter = (value, max) => html("progress", { value, max: max || 1, "aria-hidden": true });

/** A button that posts to `lever`, after a question if `data-consequence` is among its attributes. */
export const lever = (label, path, attributes = {}) => html("button", { "data-lever": path, ...attributes }, label);

export function table(caption, kind, headings, rows) {
  const head = html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)));
  return html("table", { class: kind }, html("caption", {}, caption), html("thead", {}, head), html("tbody", {}, rows));
}

export function row(name, cells, ...details) {
  const heading = html("th", { scope: "row" }, name, details.map((detail) => detail && html("small", {}, detail)));
  return html("tr", { "data-key": name }, heading, cells.map((cell) => html("td", {}, cell)));
}

/** Draws the first of a long list, and a button for more. `limits` holds how many the reader has asked for. */
export function paged(key, items, limits, draw) {
  const limit = limits.get(key) ?? PAGE;
  const more = `Show more (${number(items.length - limit)} left)`;
  return [draw(items.slice(0, limit)), items.length > limit && html("button", { class: "more", "data-more": key }, more)];
}
