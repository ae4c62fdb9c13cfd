// Keeps a page up to date by fetching it again and swapping the regions that changed. Everything works without it.
"use strict";

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const fingerprint = (region) => region.dataset.key ?? region.innerHTML;
const served = new Map([...document.querySelectorAll("[data-live]")].map((each) => [each.id, fingerprint(each)]));
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

// What a form did is for its own reply to say. News of it can come first, and must not cut that reply off.
let submitted = false;
addEventListener("submit", (event) => {
  // Other forms count once however often they are sent. A second escalate would move the question past a role.
  if (submitted && event.target.id === "escalate") event.preventDefault();
  submitted = true;
});
addEventListener("pageshow", () => (submitted = false));

function showLocalTimes(within) {
  for (const time of within.querySelectorAll("time")) time.textContent = clock.format(new Date(time.dateTime));
}

function swap(fresh) {
  const region = document.getElementById(fresh.id);
  if (!region || served.get(fresh.id) === fingerprint(fresh)) return;
  served.set(fresh.id, fingerprint(fresh));
  const focused = region.contains(document.activeElement) && document.activeElement.id;
  const scrolled = [...region.querySelectorAll(".body")].map((each) => [each.id, each.scrollTop]);
  showLocalTimes(fresh);
  region.replaceChildren(...fresh.childNodes);
  for (const [id, top] of scrolled) document.getElementById(id)?.scrollTo(0, top);
  if (fresh.dataset.key !== undefined) holdButtons(region);
  else if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

// A click that was meant for the last question must not land on the next.
function holdButtons(region) {
  const buttons = region?.querySelectorAll("button") ?? [];
  for (const button of buttons) button.disabled = true;
  pause(1000).then(() => buttons.forEach((button) => (button.disabled = false)));
}

async function follow(live) {
  const offline = document.getElementById("offline");
  while (live.dataset.address) {
    await pause(offline.hidden ? Number(live.dataset.pause) : 3000);
    // A browser has few connections to one host, so a tab that nobody looks at holds none.
    if (document.hidden || submitted) continue;
    const address = new URL(live.dataset.address, location.href);
    try {
      // After an outage the page is fetched at once: waiting for a change would keep the warning up.
      if (!offline.hidden) address.searchParams.delete("after");
      const reply = await fetch(address, { signal: AbortSignal.timeout(40000) });
      if (submitted) continue;
      if (reply.status === 401 || reply.status === 404) return location.replace(address.pathname);
      offline.hidden = reply.ok;
      if (!reply.ok) continue;
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      const next = page.getElementById("live").dataset.address;
      document.title = page.title;
      page.querySelectorAll("[data-live]").forEach(swap);
      live.dataset.address = next ?? "";
    } catch {
      offline.hidden = submitted;
    }
  }
}

showLocalTimes(document);
if (document.getElementById("notice")) holdButtons(document.getElementById("question"));
const live = document.getElementById("live");
if (live) follow(live);
