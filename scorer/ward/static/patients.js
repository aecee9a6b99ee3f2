// Who is in each stay, and who shares a bed. Names live in this page's memory alone.
import { ask, byId, linkTo, setText, view } from "./dom.js";

const REFRESH_MS = 10000; // a merge or a corrected name changes no row
const PAUSE_MS = 1000;

let patients = new Map();
let asked = new Set();
let askedAt = -Infinity;
let busy = false;
let hidden = false;
let sharing = new Map();

export const hasNames = () => patients.size > 0 && !hidden;
export const patientOf = (stay) => (hidden ? undefined : patients.get(stay.stay_id));

// Asks for the whole unit, or for the one stay that is open.
export async function followNames(stayIds, connected, redraw) {
  const { stay, names } = view();
  hidden = names === "off";
  byId("names").href = linkTo({ names: hidden ? "" : "off" });
  setText(byId("names"), hidden ? "Show names" : hasNames() ? "Hide names" : "");
  const wanted = stay ? [stay] : stayIds;
  const wait = wanted.every((id) => asked.has(id)) ? REFRESH_MS : PAUSE_MS;
  if (hidden) setText(byId("no-names"), "");
  if (busy || hidden || !connected || performance.now() - askedAt < wait) return;
  [busy, asked] = [true, new Set(wanted)];
  try {
    const [status, body] = await ask(`api/patients${stay ? `?stay_id=${encodeURIComponent(stay)}` : ""}`);
    if (status >= 500) throw new Error(body.error);
    if (stay && status === 200) patients.delete(stay);
    else patients = new Map();
    for (const [id, patient] of Object.entries(body.patients ?? {})) patients.set(id, patient);
    setText(byId("no-names"), status === 200 ? "" : "Names are shown only after sign-in.");
  } catch {
    setText(byId("no-names"), patients.size ? "Names cannot be checked now, and may be out of date." : "Names cannot be looked up now.");
  }
  [busy, askedAt] = [false, performance.now()];
  redraw();
}

export function noteBeds(stays) {
  const beds = new Map();
  sharing = new Map();
  for (const { stay_id: id, test, ward, bed } of stays) {
    const place = bed && `${test}\n${ward}\n${bed}`;
    const together = beds.get(place);
    if (together) {
      together.push(id);
      sharing.set(together[0], together).set(id, together);
    } else if (place) beds.set(place, [id]);
  }
}

export const othersInBed = ({ stay_id: id }) => sharing.get(id)?.filter((other) => other !== id) ?? [];

// What can change without a new row. A stay is drawn again when this text changes.
export const besideOf = (stay) => JSON.stringify([patientOf(stay), othersInBed(stay)]);
