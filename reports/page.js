"use strict";
// Users' text reaches the page only as text nodes and attribute values, never as markup.
const report = JSON.parse(document.getElementById("data").textContent);
const PAGE_ROWS = 200;
const BIN_STARTS = [1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1, 10, 100, Infinity];
const BIN_LABELS = ["0", "1e-7", "1e-6", "1e-5", "1e-4", "1e-3", "0.01", "0.1", "1", "10", "100", "inf"];

const byId = (id) => document.getElementById(id);
const fill = (node, attributes, children) => {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
};
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const kindOf = (outcome) => ({pass: "pass", skip: "skip", xfail: "skip"}[outcome] ?? "fail");
// JSON has no Inf or NaN, so they come as text.
const sizeOf = (value) => (typeof value === "number" ? value : Infinity);
const figure = (value, digits = 3) =>
  typeof value === "number" && isFinite(value) ? String(Number(value.toPrecision(digits))) : String(value);
const largestError = (entry) => Math.max(...entry.outputs.map((output) => sizeOf(output.max_rel_error)));
const definitions = (pairs) =>
  pairs.filter(([, value]) => value).flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);

// `series` maps a class to its count in each bin. The bars are stacked.
function histogram(caption, series) {
  const step = 29, height = 96, top = 14;
  const totals = BIN_LABELS.map((_, bin) => Object.values(series).reduce((sum, counts) => sum + counts[bin], 0));
  const most = Math.max(1, ...totals);
  const parts = BIN_LABELS.flatMap((label, bin) => {
    let y = top + height;
    const bars = Object.entries(series).filter(([, counts]) => counts[bin] > 0).map(([kind, counts]) => {
      const length = Math.max(2, (height - 2) * counts[bin] / most);
      y -= length;
      return svg("rect", {class: kind, x: bin * step + 2, y, width: step - 4, height: length},
        svg("title", {}, `${counts[bin]} from ${label}`));
    });
    const middle = {x: (bin + 0.5) * step, "text-anchor": "middle"};
    const total = totals[bin] ? Intl.NumberFormat("en", {notation: "compact"}).format(totals[bin]) : "";
    return [...bars, svg("text", {...middle, y: y - 3}, total), svg("text", {...middle, y: top + height + 12}, label)];
  });
  const width = step * BIN_LABELS.length;
  return html("figure", {class: "histogram"}, html("figcaption", {}, caption),
    svg("svg", {width, viewBox: `0 0 ${width} ${top + height + 16}`, role: "img", "aria-label": caption}, parts));
}

function heatMap(map, index, all) {
  const isLast = index === all.length - 1;
  if (map.sizes.every((size) => size === 1)) return "";
  const cells = [map.rows.length, map.rows[0].length];
  const names = map.axes.map((axis, side) =>
    map.nouns[side] || (isLast ? ["row", "column"][side] : `axis ${axis}`));
  const left = 34, width = 160, height = map.axes[0] < 0 ? 24 : 110;
  const span = (side, cell) => {
    const start = (index) => Math.ceil(index * map.sizes[side] / cells[side]);
    const last = start(cell + 1) - 1;
    return `${names[side]} ${start(cell)}${last > start(cell) ? ` to ${last}` : ""}`;
  };
  const sides = map.axes[0] < 0 ? [1] : [0, 1];
  const marks = map.rows.flatMap((digits, row) => [...digits].flatMap((digit, column) => digit === "0" ? [] : [
    svg("rect", {
      class: "fail", "fill-opacity": 0.2 + 0.8 * digit / 9, "shape-rendering": "crispEdges",
      x: left + column * width / cells[1], y: row * height / cells[0],
      width: width / cells[1], height: height / cells[0],
    }, svg("title", {}, `${sides.map((side) => span(side, [row, column][side])).join(", ")}: ` +
      `up to ${Math.floor(digit * map.most / 9)} wrong`)),
  ]));
  const label = (x, y, anchor, text) => svg("text", {x, y, "text-anchor": anchor}, String(text));
  const caption = sides.map((side) => `${names[side]} ${"↓→"[side]}`).join("   ");
  return html("figure", {class: "heat-map"}, html("figcaption", {}, `Where: ${caption}`),
    svg("svg", {width: left + width + 1, height: height + 16, role: "img", "aria-label": caption},
      svg("rect", {class: "frame", x: left, y: 0, width, height}), marks,
      sides.length > 1 ? [label(left - 4, 9, "end", 0), label(left - 4, height, "end", map.sizes[0] - 1)] : [],
      label(left, height + 12, "start", 0), label(left + width, height + 12, "end", map.sizes[1] - 1)));
}

function worstTable(worst) {
  const range = (text) => (worst.some((each) => each.allowed) ? [text ?? ""] : []);
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {class: "number"}, cell)));
  return html("table", {}, row("th", ["worst at", "result", "golden", ...range("allowed")]),
    worst.map((each) => row("td", [`[${each.at.join(", ")}]`, figure(each.actual, 6), figure(each.golden, 6), ...range(each.allowed)])));
}

function outputSection(output) {
  const leg = ["aclnn", ""].includes(output.leg) ? "" : ` on ${output.leg}`;
  const summary = `${output.error_count} of ${output.elements} elements wrong, largest error ` +
    figure(output.max_abs_error) + (output.leg ? ` (${output.standard}, rtol ${figure(output.rtol)}, atol ${figure(output.atol)})` : "");
  const title = html("h2", {}, html("span", {class: output.pass ? "pass" : "fail"}, output.name + leg), `: ${summary}`);
  if (!output.histogram) return [title];
  return [title, html("div", {class: "figures"}, output.heat_maps.map(heatMap),
    histogram("Wrong elements by relative error", {fail: output.histogram}), worstTable(output.worst)),
    (output.unusual ?? []).map((line) => html("p", {}, line))].flat();
}

function details(entry) {
  return html("tr", {class: "details"}, html("td", {colspan: 4},
    html("dl", {}, definitions([
      ["Rerun", html("code", {}, entry.rerun)], ["Shapes", entry.tensor_view_shapes],
      ["Dtypes", entry.tensor_dtypes], ["Attributes", entry.attributes], ["Remark", entry.remark],
      ["Warning", entry.warning], ["Not checked", entry.unchecked],
    ])), entry.outputs.flatMap(outputSection)));
}

const namesTargets = report.cases.some((entry) => entry.target !== report.cases[0].target);
const titleOf = (entry) => (namesTargets ? `${entry.name} on ${entry.target}` : entry.name);

function caseRow(entry) {
  const row = html("tr", {class: "case", tabindex: 0, "aria-expanded": false},
    html("td", {class: kindOf(entry.outcome)}, entry.outcome), html("td", {}, titleOf(entry)),
    html("td", {class: "number"}, entry.outputs.length ? figure(largestError(entry)) : ""),
    html("td", {}, entry.reason || entry.warning));
  row.onclick = () => {
    const open = row.getAttribute("aria-expanded") === "true";
    row.setAttribute("aria-expanded", !open);
    if (open) row.nextSibling.remove(); else row.after(details(entry));
  };
  row.onkeydown = (event) => event.key === "Enter" && row.click();
  return row;
}

const cases = ["fail", "skip", "pass"].flatMap((kind) => report.cases.filter((entry) => kindOf(entry.outcome) === kind));
const view = {outcome: "all", rows: PAGE_ROWS};

function showCases() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const chosen = cases.filter((entry) => {
    const text = [titleOf(entry), entry.reason, entry.warning, entry.tensor_view_shapes, entry.remark].join(" ").toLowerCase();
    return (view.outcome === "all" || entry.outcome === view.outcome) && words.every((word) => text.includes(word));
  });
  const body = byId("cases").tBodies[0];
  body.replaceChildren(...chosen.slice(0, view.rows).map(caseRow));
  if (chosen.length && kindOf(chosen[0].outcome) === "fail") body.firstChild.click();
  byId("shown").textContent = `${chosen.length} of ${cases.length} cases`;
  byId("more").hidden = chosen.length <= view.rows;
  for (const button of byId("outcomes").children) button.setAttribute("aria-pressed", button.value === view.outcome);
}

function showHeader() {
  const count = (kind) => cases.filter((entry) => kindOf(entry.outcome) === kind).length;
  const verdict = `${report.exit_status === 0 ? "PASS" : "FAIL"}: ${count("pass")} passed, ${count("fail")} failed` +
    (report.counts.skip ? `, ${report.counts.skip} skipped` : "") + (report.counts.xfail ? `, ${report.counts.xfail} failed as known` : "");
  document.title = `opgate ${verdict}`;
  fill(byId("verdict"), {class: report.exit_status === 0 ? "pass" : "fail"}, [verdict]);
  fill(byId("problems"), {}, report.problems.map((problem) => html("li", {}, problem)));

  const distinct = (values) => [...new Set(values)].filter(Boolean).join("; ");
  const machine = report.environment;
  fill(byId("facts"), {}, definitions([
    ["Ran", distinct(cases.map((entry) => entry.implementation)) || "nothing"],
    ["SHA-256", distinct(report.libraries.map((each) => `${each.name} ${each.sha256.slice(0, 16)}`))],
    ["Cases", report.input],
    ["Gate", [distinct(cases.flatMap((entry) => entry.outputs.map((output) => output.standard))),
      `target ${distinct(cases.map((entry) => entry.target))}`, `seed ${report.seed}`].filter(Boolean).join(", ")],
    ["Written", `${report.created} by opgate ${machine.opgate}, on ${machine.cpu || machine.system}`],
    ["Commit", machine.commit],
    ["Timed on", distinct(report.timings.map((entry) => `${entry.platform}, ${entry.threads} threads`))],
  ]));

  const series = {pass: BIN_LABELS.map(() => 0), fail: BIN_LABELS.map(() => 0)};
  for (const entry of cases.filter((each) => each.outputs.length && kindOf(each.outcome) !== "skip"))
    ++series[kindOf(entry.outcome)][BIN_STARTS.filter((start) => start <= largestError(entry)).length];
  byId("overview").append(histogram("Cases by largest relative error (green passed, red failed)", series));
}

function showBaseline() {
  const titles = {new_failures: "New failures", fixed: "Fixed", vanished: "Vanished", grown: "Errors that grew"};
  byId("baseline").hidden = false;
  fill(byId("baseline"), {}, [html("h2", {}, "Against the baseline"), html("p", {}, report.baseline.caution ?? ""), Object.entries(titles).map(([key, title]) =>
    html("details", {}, html("summary", {}, `${title}: ${report.baseline[key].length}`),
      html("ul", {}, report.baseline[key].map((change) => html("li", {}, html("b", {}, change.name), ` ${change.note}`)))))]);
}

// A bar for each provider of a case: its bandwidth as a share of the ceiling.
function timingPlot(entries) {
  const left = 124, full = 170, step = 17, width = 440, height = step * entries.length + 14;
  const {operator, target, cache, bytes} = entries[0];
  const caption = `${operator} ${entries[0].case}, ${target}, ${cache}, ${figure(bytes / 2 ** 20)} MiB`;
  const bars = entries.flatMap((entry, index) => {
    const y = index * step, length = Math.max(1, full * Math.min(entry.share_of_ceiling, 1.25));
    return [
      svg("text", {x: left - 6, y: y + 11, "text-anchor": "end"}, entry.label),
      svg("rect", {class: index ? "other" : "first", x: left, y: y + 1, width: length, height: step - 4},
        svg("title", {}, `${figure(100 * entry.share_of_ceiling)}% of the ceiling; ${figure(entry.gb_per_s)} GB/s; ` +
          `spread ${figure(100 * entry.spread, 2)}%; ${entry.threads} threads; ${entry.platform}`)),
      svg("text", {x: left + length + 4, y: y + 11}, `${figure(entry.median_us)} µs${index ? `, ×${figure(entry.ratio)}` : ""}`),
    ];
  });
  return html("figure", {class: "timing"}, html("figcaption", {}, caption),
    svg("svg", {width, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": caption},
      svg("line", {class: "frame", x1: left + full, x2: left + full, y1: 0, y2: height - 12}), bars,
      svg("text", {x: left + full, y: height - 2, "text-anchor": "middle"}, "ceiling")));
}

function showTimings() {
  const groups = [];
  for (const entry of report.timings) (groups[entry.group] ??= []).push(entry);
  byId("timings").hidden = false;
  fill(byId("timings"), {}, [html("h2", {}, "Bandwidth as a share of the ceiling; longer is faster"),
    html("div", {class: "figures"}, groups.map(timingPlot))]);
}

// A graph's distance from its free-running golden, step by step, on a scale of powers of ten.
function driftPlot(entry, {leg, drift, max_drift: limit}) {
  const left = 40, width = 380, top = 6, height = 130;
  const powers = [...drift, limit].filter((value) => typeof value === "number" && value > 0).map(Math.log10);
  const low = powers.length ? Math.ceil(powers.reduce((a, b) => Math.min(a, b))) - 1 : -9;
  const high = powers.length ? Math.floor(powers.reduce((a, b) => Math.max(a, b))) + 1 : -8;
  const x = (index) => left + width * index / Math.max(1, drift.length - 1);
  const y = (value) => top + height * Math.min(1, Math.max(0, (high - Math.log10(sizeOf(value))) / (high - low)));
  const label = (place, text, anchor) => svg("text", {...place, "text-anchor": anchor}, String(text));
  const caption = `${titleOf(entry)}, ${leg}`;
  return html("figure", {class: "drift"}, html("figcaption", {}, caption),
    svg("svg", {width: left + width + 4, height: top + height + 16, role: "img", "aria-label": caption},
      svg("rect", {class: "frame", x: left, y: top, width, height}),
      limit === null ? [] : [svg("line", {class: "limit", x1: left, x2: left + width, y1: y(limit), y2: y(limit)})],
      svg("polyline", {points: [drift[0], ...drift].map((value, index) => `${x(Math.max(0, index - 1))},${y(value)}`).join(" ")}),
      label({x: left - 4, y: top + 6}, `1e${high}`, "end"), label({x: left - 4, y: top + height}, `1e${low}`, "end"),
      label({x: left, y: top + height + 12}, "step 1", "start"), label({x: left + width, y: top + height + 12}, drift.length, "end")));
}

function showDrift() {
  const plots = report.cases.flatMap((entry) => (entry.graph ?? []).filter((leg) => leg.drift.length).map((leg) => driftPlot(entry, leg)));
  byId("drift").hidden = !plots.length;
  fill(byId("drift"), {}, [html("h2", {}, "Drift from the free-running golden"), html("div", {class: "figures"}, plots)]);
}

// A mark for each site of a watched model, in running order, on a scale of powers of ten.
function sitePlot(caption, entries, key, limit) {
  const left = 40, width = 520, top = 6, height = 130;
  const sizes = entries.map((entry) => entry.site[key]);
  const powers = [...sizes, limit].filter((size) => typeof size === "number" && size > 0).map(Math.log10);
  const low = Math.ceil(Math.min(...powers, 0)) - 1, high = Math.floor(Math.max(...powers, low)) + 1;
  const x = (index) => left + width * (index + 0.5) / entries.length;
  const y = (size) => top + height * Math.min(1, Math.max(0, (high - Math.log10(sizeOf(size))) / (high - low)));
  const label = (place, text, anchor) => svg("text", {...place, "text-anchor": anchor}, String(text));
  const marks = entries.flatMap((entry, index) => sizes[index] === null ? [] : [
    svg("circle", {class: kindOf(entry.outcome), cx: x(index), cy: y(sizes[index]), r: 3.5},
      svg("title", {}, `${entry.name}: ${figure(sizes[index])}`))]);
  return html("figure", {class: "sites"}, html("figcaption", {}, caption),
    svg("svg", {width: left + width + 4, height: top + height + 16, role: "img", "aria-label": caption},
      svg("rect", {class: "frame", x: left, y: top, width, height}),
      limit ? [svg("line", {class: "limit", x1: left, x2: left + width, y1: y(limit), y2: y(limit)})] : [], marks,
      label({x: left - 4, y: top + 6}, `1e${high}`, "end"), label({x: left - 4, y: top + height}, `1e${low}`, "end"),
      label({x: left, y: top + height + 12}, entries[0].name, "start"),
      label({x: left + width, y: top + height + 12}, entries.at(-1).name, "end")));
}

function showSites() {
  const entries = report.cases.filter((entry) => entry.site?.judged);
  if (!entries.length) return;
  const hasDrift = entries.some((entry) => entry.site.drift !== null);
  byId("sites").hidden = false;
  fill(byId("sites"), {}, [html("h2", {}, "The layers, in running order"), html("div", {class: "figures"},
    sitePlot("Each layer's own error over its allowance; above the line it fails", entries, "severity", 1),
    hasDrift ? sitePlot("Drift between the two models in step 1, relative to the layer's result", entries, "drift", null) : [])]);
}

showHeader();
showDrift();
showSites();
if (report.timings.length) showTimings();
if (report.baseline) showBaseline();
for (const [outcome, count] of [["all", cases.length], ...Object.entries(report.counts)]) {
  const button = html("button", {value: outcome}, `${outcome} ${count}`);
  button.onclick = () => {
    view.outcome = outcome;
    showCases();
  };
  byId("outcomes").append(button);
}
byId("search").oninput = showCases;
byId("more").onclick = () => {
  view.rows *= 2;
  showCases();
};
showCases();
