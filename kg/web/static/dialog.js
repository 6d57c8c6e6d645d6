const FATES = { kept: "kept", threshold: "under the threshold", max_edges: "past the seed's limit" };
const BRIDGES_DRAWN = 14;
const dialog = { request: null, answer: null, round: 1, rows: 100, shown: new Set(Object.keys(FATES)) };

function dialogRequest(text) {
  const [caption, ...lines] = text.split("\n").map((line) => line.trim().replace(/^(caption|[qa]\d*)\s*:\s*/i, "")).filter(Boolean);
  if (!lines.length) throw new Error("Give a caption on the first line and a question on the second.");
  const turns = [];
  while (lines.length > 2) turns.push(lines.splice(0, 2));
  return { caption, turns, question: lines[0] };
}

async function buildDialog(changes) {
  dialog.request = { ...dialog.request, ...changes };
  showDialog(await askForView("/api/explain", {}, dialog.request));
}

function utteranceLine({ text, spans }, position, round) {
  const characters = Array.from(text); // Spans count code points, and JavaScript's strings do not.
  const speaker = position ? `${position % 2 ? "Q" : "A"}${Math.ceil(position / 2)}` : "Caption";
  const line = element("p", {}, element("b", {}, speaker));
  let done = 0;
  for (const span of spans) {
    const seed = round.seeds.includes(span.concept);
    const title = `${span.concept}: ${seed ? "a seed" : "pushed out by later mentions"}`;
    line.append(characters.slice(done, span.start).join(""), element("mark", { className: seed ? "seed" : "pushed-out", title }, span.text));
    done = span.end;
  }
  line.append(characters.slice(done).join(""));
  return line;
}

function edgeRow(edge) {
  const fact = element("td", {}, conceptName(edge.start), element("small", {}, ` ${edge.relation} `), conceptName(edge.end));
  return element("tr", {}, fact, element("td", {}, edge.score.toFixed(3)), element("td", { className: edge.fate }, FATES[edge.fate]));
}

function fateSwitch(fate, count) {
  const toggle = () => {
    if (!dialog.shown.delete(fate)) dialog.shown.add(fate);
    showDialog();
  };
  const box = element("input", { type: "checkbox", checked: dialog.shown.has(fate), onchange: toggle });
  return element("label", { className: fate }, box, `${count} ${FATES[fate]}`);
}

// The best bridges, taken seed by seed in turn so that no seed fills the picture, with one edge for each pair.
function edgesToDraw(seeds, edges) {
  const keptFirst = edges.toSorted((a, b) => (b.fate === "kept") - (a.fate === "kept"));
  const ends = (edge) => [edge.start, edge.end].sort();
  const pairs = [...Map.groupBy(keptFirst, (edge) => JSON.stringify(ends(edge))).values()].map((group) => group[0]);
  const lists = seeds.map((seed) => pairs.filter((edge) => ends(edge).includes(seed)));
  const concepts = new Set(seeds);
  for (let rank = 0; rank < BRIDGES_DRAWN + seeds.length; rank++) {
    for (const edge of lists.flatMap((list) => list[rank] ?? [])) {
      if (concepts.size < seeds.length + BRIDGES_DRAWN) concepts.add(edge.start).add(edge.end);
    }
  }
  return pairs.filter((edge) => ends(edge).every((end) => concepts.has(end)));
}

function showDialog(answer = dialog.answer) {
  dialog.answer = answer;
  if (!answer) return;
  dialog.round = Math.min(dialog.round, answer.rounds.length);
  const round = answer.rounds[dialog.round - 1];
  const withFate = (fate) => round.edges.filter((edge) => edge.fate === fate);
  const listed = round.edges.filter((edge) => dialog.shown.has(edge.fate));
  byId("explained").hidden = false;
  byId("round").textContent = `Round ${dialog.round} of ${answer.rounds.length}`;
  byId("previous").disabled = dialog.round === 1;
  byId("next").disabled = dialog.round === answer.rounds.length;
  byId("threshold").value = answer.options.threshold;
  byId("threshold-value").value = answer.options.threshold.toFixed(3);
  byId("utterances").replaceChildren(...answer.utterances.slice(0, 2 * dialog.round).map((each, n) => utteranceLine(each, n, round)));
  byId("fates").replaceChildren(...Object.keys(FATES).map((fate) => fateSwitch(fate, withFate(fate).length)));
  byId("edges").replaceChildren(...listed.slice(0, dialog.rows).map(edgeRow));
  byId("more-edges").hidden = listed.length <= dialog.rows;
  const drawn = edgesToDraw(round.seeds, listed);
  const hint = `Seeds are orange and bridges blue; cut edges are broken lines. ${drawn.length} of ${listed.length} edges are drawn. ` +
    "A concept that touches only one seed is no bridge, and is not listed.";
  draw(round.seeds, drawn, hint);
}

function changeDialog(changes) {
  Object.assign(dialog, changes);
  showDialog();
}

byId("previous").onclick = () => changeDialog({ round: dialog.round - 1 });
byId("next").onclick = () => changeDialog({ round: dialog.round + 1 });
byId("more-edges").onclick = () => changeDialog({ rows: dialog.rows + 500 });
byId("threshold").oninput = ({ target }) => (byId("threshold-value").value = Number(target.value).toFixed(3));
byId("threshold").onchange = reporting(({ target }) => buildDialog({ threshold: Number(target.value) }));
byId("dialog-form").onsubmit = reporting((event) => {
  event.preventDefault();
  dialog.round = Infinity;
  return buildDialog(dialogRequest(event.target.elements.text.value));
});
