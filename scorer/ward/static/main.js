// Follows the server's updates, and says at once when what is shown may be old.
import { byId, linkTo, setText, view } from "./dom.js";
import { drawList, leaveList, returnToList, setUpList } from "./list.js";
import { followNames, noteBeds } from "./patients.js";
import { drawStay, setUpStay } from "./stay.js";
import { clock, dayAndClock, setMarks } from "./words.js";

const SILENCE_MS = 5000; // the server speaks every second
const WARNINGS = {
  connecting: "Connecting…",
  loading: "Loading the ward…",
  behind: "⚠ NOT LIVE: catching up with the scores.",
  disconnected: "⚠ NOT LIVE: the ward server cannot reach the feed of scores.",
  unscored: "⚠ NOT LIVE: the scoring service is silent or behind.",
  lost: "⚠ NOT LIVE: the connection to the ward server is lost.",
};

const stays = new Map();
let feed = { state: "connecting" };
let liveAt = null;
let heardAt = 0;
let source = null;
let frame = 0;
let opened = view().stay;

function drawStatus() {
  const live = feed.state === "live";
  const asOf = feed.state === "unscored" ? null : liveAt; // it cannot be told when scoring stopped
  const since = asOf && stays.size ? ` What you see is from ${dayAndClock(asOf)}.` : "";
  document.body.classList.toggle("not-live", !live);
  setText(byId("warning"), live ? "" : WARNINGS[feed.state] + since);
  const newest = feed.newest_row ? ` · newest score ${clock(feed.newest_row)}` : "";
  const unreadable = feed.unreadable ? ` · ⚠ ${feed.unreadable} unreadable records` : "";
  setText(byId("status"), live ? `● Live${newest}${unreadable}` : "");
}

function draw() {
  frame = 0;
  const { stay = null } = view();
  const all = [...stays.values()];
  const tests = all.filter((one) => one.test).length;
  const which = tests === all.length ? "These stays are" : "Stays marked “test” are";
  setText(byId("test-data"), tests ? `Test data. ${which} synthetic or replayed, not patients in the unit.` : "");
  document.body.classList.toggle("one-stay", stay !== null);
  byId("back").href = byId("home").href = linkTo({ stay: "" });
  drawStatus();
  noteBeds(all);
  followNames([...stays.keys()], feed.state !== "lost", redraw);
  if (stay === null) drawList(all, all.length > 0 || feed.state === "live");
  drawStay(stay, false);
}

const redraw = () => (frame ||= requestAnimationFrame(draw));

function follow() {
  let first = true;
  heardAt = Date.now();
  source?.close();
  source = new EventSource(new URL("api/updates", location.origin + location.pathname));
  source.onmessage = ({ data }) => {
    const update = JSON.parse(data);
    const { stay = null } = view();
    const changed = first || update.gone.includes(stay) || update.stays.some((one) => one.stay_id === stay);
    if (first) stays.clear();
    for (const one of update.stays) stays.set(one.stay_id, one);
    for (const id of update.gone) stays.delete(id);
    [first, feed, heardAt] = [false, update.feed, Date.now()];
    setMarks(update.marks);
    if (feed.state === "live") liveAt = heardAt;
    drawStay(stay, changed);
    redraw();
  };
  source.onerror = () => {
    source.close();
    heardAt = Date.now() - SILENCE_MS; // so the next check connects anew
    lose("lost");
  };
}

function lose(state) {
  feed = { state };
  drawStatus();
}

// A pulled cable raises no error, so silence counts as a lost connection.
setInterval(() => {
  if (!document.hidden && Date.now() - heardAt > SILENCE_MS) {
    lose("lost");
    follow();
  }
}, 1000);

// A browser allows six connections to a server, so hidden tabs give theirs up.
document.addEventListener("visibilitychange", () => {
  lose("connecting");
  if (document.hidden) source.close();
  else follow();
});
history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  const before = opened;
  opened = view().stay;
  if (opened && !before) leaveList();
  if (opened !== before) byId("readings").close();
  draw();
  if (before && !opened) returnToList(before);
  else if (opened !== before || !opened) scrollTo(0, 0);
  if (opened && !before) byId("back").focus();
});

// Paper cannot scroll or update, so it gets every stay, and says when it was current.
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.body.classList.toggle("printing", event === "beforeprint");
    draw();
    const sought = !opened && byId("find").value.trim() && "only the matches of a search";
    setText(byId("printed"), [document.title, sought, `printed ${dayAndClock(Date.now())}`].filter(Boolean).join(" · "));
  });
}
byId("print").onclick = () => print();

// The browser scrolls whatever takes the focus clear of the bars that stay in place.
const bars = new ResizeObserver((entries) => {
  for (const { target } of entries) document.documentElement.style.setProperty(`--${target.id || target.localName}`, `${target.offsetHeight}px`);
});
for (const bar of document.querySelectorAll("header, footer, #warning")) bars.observe(bar);

setUpList(redraw);
setUpStay();
follow();
