// Finding a stay by its bed, its id, or its patient's name or record number.
import { patientOf } from "./patients.js";

const fold = (text) => (text ?? "").normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const LABEL = /^\s*(bed|room|stay|mrn|record)(?!\p{L})[\s.:#]*(?=\S)/u;

// "Bed 2-05", "2/5" and "2 05" all give " 2 5 ".
const parts = (text) => ` ${(fold(text).replace(LABEL, "").match(/\p{L}+|\p{N}+/gu) ?? []).map((part) => part.replace(/^0+(?=.)/, "")).join(" ")} `;

// The stays that match: the very bed or number first, and otherwise in the order given.
export function search(stays, typed) {
  const sought = parts(typed);
  const terms = fold(typed).replace(LABEL, "").split(/[\s,]+/).filter(Boolean);
  if (!terms.length) return stays;
  const rank = (stay) => {
    const { name, record_number: number } = patientOf(stay) ?? {};
    if (sought.trim()) {
      const bed = parts(stay.bed);
      if (bed === sought) return 6;
      if (parts(stay.stay_id) === sought || parts(number) === sought) return 5;
      if ((parts(stay.ward).trimEnd() + bed).endsWith(sought)) return 4;
      if (bed.includes(sought)) return 3;
      if (parts(name).includes(sought)) return 2;
    }
    const text = fold([stay.bed, stay.stay_id, number, name].join(" "));
    return terms.every((term) => text.includes(term)) ? 1 : 0;
  };
  return stays.map((stay) => [rank(stay), stay]).filter(([points]) => points).sort((a, b) => b[0] - a[0]).map(([, stay]) => stay);
}
