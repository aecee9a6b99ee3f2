// The readings behind one hour's points, from the store.
import { ask, byId, cell, html, note, section, table } from "./dom.js";
import { ORGANS, dayAndClock, nameOf } from "./words.js";

const PARTS = { deciding: "Earned the points", ignored: "Not counted", others: "Other readings in the window" };

const exact = (value) => (typeof value === "number" ? Number(value.toPrecision(6)) : value);

const line = ({ code, time, until, value, unit, note }) => [
  cell(time && dayAndClock(time), until && ` to ${dayAndClock(until)}`),
  cell(nameOf(code)),
  cell(value == null ? "–" : `${exact(value)} ${unit ?? ""}`),
  cell(note),
];

function organ(one) {
  const parts = Object.entries(PARTS).filter(([part]) => one[part].length);
  return section(
    null,
    `${ORGANS[one.organ]}: ${one.points ?? "?"}`,
    html("p", {}, one.summary),
    [one.rule, ...one.steps].filter(Boolean).map((step) => note(step)),
    parts.map(([part, title]) => [html("h4", {}, title), table(["Time", "Reading", "Value", "Note"], one[part].map(line), "scrolls")]),
  );
}

// Shows one organ, or with null all six.
export async function openReadings(address, title, hour, only) {
  const [dialog, body] = [byId("readings"), html("div", {}, note("Loading…"))];
  const close = html("button", { class: "button" }, "Close");
  close.onclick = () => dialog.close();
  dialog.replaceChildren(html("div", { class: "bar" }, html("h2", { id: "readings-title" }, title), close), body);
  dialog.showModal();
  const [status, answer] = await ask(`${address}/hours/${hour}`).catch(() => [0, { error: "the server does not answer" }]);
  if (status !== 200) return body.replaceChildren(note(`The readings cannot be shown: ${answer.error}.`));
  const { window_start: from, window_end: to, notes, organs } = answer.explanation;
  body.replaceChildren(
    ...(answer.differs ? [html("p", { class: "notice" }, "These readings give other points than the page shows. A result may have just arrived, or the rules or the stored events differ.")] : []),
    note(`The 24 hours from ${dayAndClock(from)} to ${dayAndClock(to)}, as known at ${dayAndClock(Date.now())}. `, notes.join(" ")),
    ...organs.filter((one) => !only || one.organ === only).map(organ),
  );
}
