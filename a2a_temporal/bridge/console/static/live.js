// Keeps a page up to date, and sends answers without leaving it. Everything works without it.
//
// A page asks for updates with <div id="live" data-address data-pause>, and marks the regions to update with an id and
// data-live. When a region's data-key changes, its buttons are held for a second. Nothing here changes the address,
// except to go on after an answer was taken.
import { addressOf, element, keyOf, markTyping, morph } from "./morph.js";

const HEADERS = { "Console-Script": "1" };
const TIMEOUT = 40000;
const RETRY = 3000;
const HOLD = 1000;
const WORDS = {
  offline: "Updates are not getting through, so this page may be out of date. Trying again.",
  signedOut: "Your sign-in has ended, so this page may be out of date. What you typed is kept. ",
  gone: "This task is no longer open to you. Its question was answered, withdrawn or passed on. Nothing more is needed from you.",
  noReply: "No reply came, so this may not have arrived. Send it again: an answer counts only once.",
  notSent: "Your sign-in has ended, so nothing was sent. Sign in again in a new tab, and then send this.",
};

const live = document.getElementById("live");
const banner = document.getElementById("offline");
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const clock = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second: "2-digit",
  timeZoneName: "short",
});

function showLocalTimes(page) {
  for (const time of page.querySelectorAll("time[data-local]")) {
    time.textContent = clock.format(new Date(time.dateTime));
    time.title = `${clock.resolvedOptions().timeZone}. In UTC: ${time.dateTime}`;
  }
}

// A page's links are relative to its own address, which need not be this page's.
async function read(reply) {
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  resolveLinks(page, reply.url);
  showLocalTimes(page);
  return page;
}

function resolveLinks(page, base) {
  for (const name of ["href", "action", "formaction", "data-address"]) {
    for (const each of page.querySelectorAll(`main [${name}]:not([${name}^="#"])`)) {
      const address = each.getAttribute(name);
      if (!/^\w+:/.test(address)) each.setAttribute(name, new URL(address, base));
    }
  }
}

function update(page, redrawn) {
  const address = page.getElementById("live").dataset.address ?? "";
  if (address !== live.dataset.address) document.querySelector("#notice[data-passing]")?.remove();
  live.dataset.address = address;
  live.dataset.pause = page.getElementById("live").dataset.pause ?? RETRY;
  document.title = page.title;
  for (const fresh of page.querySelectorAll("[data-live]:not([data-live] *)")) {
    const region = document.getElementById(fresh.id);
    if (!region) continue;
    if (region.dataset.key !== fresh.dataset.key) holdButtons(region);
    morph(region, fresh, redrawn);
  }
  markHeld();
}

// A click that was meant for the last question must not land on the next. A disabled button would lose the focus.
const held = new Map();
function holdButtons(region) {
  clearTimeout(held.get(region));
  held.set(region, setTimeout(() => {
    held.delete(region);
    for (const button of region.querySelectorAll("button")) button.removeAttribute("aria-disabled");
  }, HOLD));
}

function markHeld() {
  for (const region of held.keys()) {
    for (const button of region.querySelectorAll("button")) button.setAttribute("aria-disabled", "true");
  }
}

function warn(problem) {
  if ((banner.dataset.problem ?? "") === problem) return;
  banner.dataset.problem = problem;
  banner.hidden = !problem;
  banner.textContent = WORDS[problem] ?? "";
  if (problem !== "signedOut") return;
  const link = element("a", "", "Sign in again in a new tab");
  banner.append(Object.assign(link, { href: location.href, target: "_blank" }));
}

// While a form is on its way, what it did is for its own reply to say. News of it could come first.
let sending = null;
let fetching = new AbortController();
document.addEventListener("visibilitychange", () => document.hidden && fetching.abort());

async function follow() {
  while (live.dataset.address) {
    await pause(banner.hidden ? Number(live.dataset.pause) : RETRY);
    if (document.hidden) await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    if (!sending && live.dataset.address) await fetchUpdate();
  }
}

async function fetchUpdate() {
  const address = new URL(live.dataset.address);
  // After an outage the page is fetched at once: waiting for a change would keep the warning up.
  if (!banner.hidden) address.searchParams.delete("after");
  const dropped = (fetching = new AbortController()).signal;
  try {
    const signal = AbortSignal.any([dropped, AbortSignal.timeout(TIMEOUT)]);
    const reply = await fetch(address, { headers: HEADERS, redirect: "manual", signal });
    if (isSignedOut(reply)) return warn("signedOut");
    if (isPassing(reply)) return warn("offline");
    const page = await read(reply);
    if (dropped.aborted) return;
    const gone = !page.getElementById("live");
    warn(gone ? "gone" : "");
    if (gone) live.dataset.address = "";
    else update(page);
  } catch {
    if (!dropped.aborted) warn("offline");
  }
}

// An update is redirected only to a sign-in, and so is a form: what follows one that was taken comes as a 204.
const isSignedOut = (reply) => reply.status === 401 || reply.type === "opaqueredirect";
const isPassing = (reply) => reply.status >= 500 || [403, 408, 413, 429].includes(reply.status);

addEventListener("submit", (event) => {
  const form = event.target;
  const isHeld = [...held.keys()].some((region) => region.contains(form));
  // A form goes once at a time: a second escalate would move the question past a role.
  if (isHeld || sending === form || form.closest("[data-own]")) return event.preventDefault();
  if (form.getAttribute("method") !== "post") return;
  sending = form;
  fetching.abort();
  if (!live || !form.querySelector("[name=nonce]")) return void pause(TIMEOUT).then(() => (sending = null));
  // The nonce makes it count once however often it is sent, so it is safe to stay and let the person try again.
  event.preventDefault();
  send(form, event.submitter);
});

async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const address = button?.getAttribute("formaction") ?? addressOf(form);
  const row = button?.name === "remove-row" && button.closest("fieldset");
  markTyping(form);
  form.setAttribute("aria-busy", "true");
  form.toggleAttribute("data-unsure", true);
  let said = WORDS.noReply;
  try {
    const signal = AbortSignal.timeout(2 * TIMEOUT);
    const reply = await fetch(address, { method: "POST", body, headers: HEADERS, redirect: "manual", signal });
    if (reply.status === 204) return location.assign(new URL(reply.headers.get("Location"), reply.url));
    form.toggleAttribute("data-unsure", reply.status >= 500);
    said = isSignedOut(reply) ? WORDS.notSent : showReply(form, reply, await read(reply));
  } catch {
    // The words for no reply stand.
  }
  sending = null;
  form.removeAttribute("aria-busy");
  say(form, said);
  const wanted = row ? row.querySelector(":scope > [name=add-row]") : form.querySelector("[autofocus]");
  wanted?.focus();
  for (const each of form.querySelectorAll("[autofocus]")) each.removeAttribute("autofocus");
}

// Returns the words of its refusal, if they are still to be shown.
function showReply(form, reply, page) {
  const refusal = page.querySelector("[role=alert]");
  const said = (refusal?.querySelector("p") ?? refusal)?.textContent.trim();
  if (page.getElementById("live")) {
    const same = [...page.forms].some((each) => keyOf(each) === keyOf(form));
    update(page, same ? form : null);
    return said;
  }
  if (isPassing(reply) || !page.querySelector("main")) return said ?? WORDS.noReply;
  live.dataset.address = "";
  document.title = page.title;
  document.querySelector("main").replaceChildren(...page.querySelector("main").childNodes);
  scrollTo(0, 0);
}

function say(form, words) {
  for (const earlier of document.querySelectorAll("#notice, .banner[role=alert]")) if (live.isConnected) earlier.remove();
  if (!words) return;
  const alert = element("p", "banner bad", words);
  alert.setAttribute("role", "alert");
  alert.setAttribute("data-own", "");
  if (form.isConnected && !form.closest("[data-own]")) form.prepend(alert);
  else live.after(alert);
  alert.scrollIntoView({ block: "nearest" });
}

// A half-typed date in a group that is left out must not hold up the form.
addEventListener("change", ({ target }) => {
  if (!target.matches(".include:not(:checked)")) return;
  for (const box of target.closest("fieldset").querySelectorAll("input:invalid")) box.value = "";
});

// A browser can keep a page for its Back button.
addEventListener("pagehide", () => document.getElementById("notice")?.remove());
addEventListener("pageshow", (event) => {
  if (event.persisted) sending?.removeAttribute("aria-busy");
  sending = null;
});

showLocalTimes(document);
resolveLinks(document, location.href);
// This page is the reply to one of its forms, and holds what was typed there.
for (const form of document.forms) if (addressOf(form) === location.href) markTyping(form, true);
const question = document.getElementById("question");
if (question && document.getElementById("notice")) holdButtons(question);
markHeld();
if (live) follow();
