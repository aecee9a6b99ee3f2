// How well a stay matches what was typed.
import { patientOf } from "./patients.js";

const fold = (text) => (text ?? "").normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const LABEL = /^\s*(bed|room|stay|mrn|record)(?!\p{L})[\s.:#]*(?=\S)/u;

// "Bed 2-05", "2/5" and "2 05" all give " 2 5 ".
const parts = (text) => ` ${(fold(text).replace(LABEL, "").match(/\p{L}+|\p{N}+/gu) ?? []).map((part) => part.replace(/^0+(?=.)/, "")).join(" ")} `;

// Gives a function from a stay to its rank: 0 for no match, and the highest for the very bed or number.
export function ranking(typed) {
  const sought = parts(typed);
  const terms = fold(typed).replace(LABEL, "").split(/[\s,]+/).filter(Boolean);
  if (!terms.length) return () => 1;
  return (stay) => {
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
}
