// A stay hour by hour: risk above, and SOFA's organs beneath it on the same axis.
import { svg } from "./dom.js";
import { levelOf, pathThrough } from "./parts.js";
import { ORGANS, dayAndClock, percent } from "./words.js";

const LEFT = 92;
const TOP = 22;
const RISK_HEIGHT = 150;
const LANE = 24;

export const scoreOf = (row, organ) => (row.unmeasured?.includes(organ) ? null : (row[organ] ?? null));

export function chart(rows, corrected, width) {
  const first = rows[0].hour;
  const step = (width - LEFT - 8) / Math.max(24, rows.at(-1).hour - first + 1);
  const x = (row) => LEFT + (row.hour - first) * step;
  const top = [0.25, 0.5, 1].find((bound) => rows.every((row) => !(row.risk > bound)));
  const y = (risk) => TOP + RISK_HEIGHT * (1 - risk / top);
  const text = (at, down, words, anchor = "end", className = null) =>
    svg("text", { x: at, y: down, "text-anchor": anchor, class: className }, words);

  const points = rows.flatMap((row, at) => [
    ...(at && row.hour > rows[at - 1].hour + 1 ? [null] : []),
    row.risk != null && [x(row) + step / 2, y(row.risk)],
  ]);
  const lanesTop = TOP + RISK_HEIGHT + 14;
  const lanes = [["sofa", "SOFA"], ...Object.entries(ORGANS)].map(([organ, label], lane) => {
    const down = lanesTop + lane * LANE;
    const runs = [];
    for (const row of rows) {
      const score = scoreOf(row, organ);
      const goesOn = runs.at(-1)?.score === score && runs.at(-1).hour === row.hour - 1;
      runs.push({ score, hour: row.hour, start: goesOn ? runs.pop().start : x(row), end: x(row) + step });
    }
    return [
      text(LEFT - 8, down + 16, label),
      runs.map(({ score, start, end }) =>
        svg(
          "g",
          { class: organ === "sofa" && score !== null ? "level-0" : levelOf(score) },
          svg("rect", { x: start, y: down, width: Math.max(1, end - start - 1), height: LANE - 2 }),
          end - start > (score > 9 ? 17 : 9) && text((start + end) / 2, down + 16, score ?? "?", "middle"),
        ),
      ),
    ];
  });
  const bottom = lanesTop + 7 * LANE;
  const every = [3, 6, 12].find((hours) => hours * step > 105) ?? 24 * Math.ceil(105 / step / 24);
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${bottom + 22}`, role: "img", "aria-label": "Risk and SOFA by hour; the table below has the figures" },
    svg("pattern", { id: "stripes", width: 8, height: 8, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" }, svg("path", { d: "M2,0V8" })),
    rows.filter((row) => row.stale).map((row) => svg("rect", { class: "stale", x: x(row), y: TOP, width: step, height: RISK_HEIGHT })),
    [0, 0.2, 0.4, 0.6, 0.8, 1].map((part) => [
      svg("path", { class: "axis", d: `M${LEFT},${y(part * top)}H${width}` }),
      text(LEFT - 8, y(part * top) + 4, `${Math.round(part * top * 100)}%`),
    ]),
    rows.map((row, at) => {
      const before = rows[at - 1];
      const news = [before && row.model !== before.model && "new model", before && row.sepsis3 && !before.sepsis3 && "Sepsis-3 met"];
      return [
        news.some(Boolean) && [
          svg("path", { class: "event", d: `M${x(row)},4V${TOP + RISK_HEIGHT}` }),
          text(x(row) + (x(row) > width - 170 ? -4 : 4), 14, news.filter(Boolean).join(", "), x(row) > width - 170 ? "end" : "start"),
        ],
        corrected.has(row.hour) && svg("path", { class: "corrected", d: `M${x(row) + step / 2},${lanesTop - 12}l4,5l-4,5l-4,-5z` }),
        row.hour % every === 0 && x(row) + step / 2 < width - 45 && text(x(row) + step / 2, bottom + 14, dayAndClock(row.window_end), "middle"),
      ];
    }),
    svg("path", { class: "curve", d: pathThrough(points) }),
    lanes,
    rows.map((row) =>
      svg("rect", { class: "hour", x: x(row), y: TOP, width: step, height: bottom - TOP }, svg("title", {}, `${dayAndClock(row.window_end)}: risk ${percent(row.risk)}, SOFA ${row.sofa ?? "unknown"}`)),
    ),
  );
}
