const CLICK_HINT = "Click a concept to add its facts. Drag to move, and scroll to zoom.";

function factGroup(term, group) {
  const name = relationName(group.relation);
  const title = { out: `${conceptName(term)} ${name} …`, in: `… ${name} ${conceptName(term)}`, both: name }[group.direction];
  const chips = element("span", {});
  const more = element("button", { className: "chip" }, "more");
  const listed = new Set();
  let offset = 0;
  const append = (edges) => {
    offset += edges.length;
    more.hidden = offset >= group.total;
    for (const edge of edges) {
      const other = edge.start === term ? edge.end : edge.start;
      if (!listed.has(other)) chips.append(Object.assign(conceptLink(other), { title: `${other}, weight ${edge.weight}` }));
      listed.add(other);
    }
  };
  more.onclick = reporting(async () => {
    more.disabled = true;
    const page = ask("/api/edges", { term, relation: group.relation, direction: group.direction, offset, limit: 50 });
    append((await page.finally(() => (more.disabled = false))).edges);
  });
  append(group.edges);
  return element("div", {}, element("h3", {}, title, " ", element("small", {}, group.total.toLocaleString())), chips, more);
}

async function showConcept({ term }) {
  byId("facts").replaceChildren();
  if (!term) return;
  const found = await askForView("/api/facts", { term });
  const concept = found.term.split("/").slice(0, 4).join("/");
  const heading = element("h2", {}, conceptName(concept), " ", element("small", {}, found.term));
  byId("facts").replaceChildren(heading, ...found.groups.map((group) => factGroup(concept, group)));
  const heaviest = found.groups.flatMap((group) => group.edges.slice(0, 4)).sort((a, b) => b.weight - a.weight);
  draw([concept], heaviest.slice(0, 24), CLICK_HINT);
}

async function expandConcept(term) {
  const offset = picture.getElementById(term).scratch("added") ?? 0;
  const { edges } = await ask("/api/edges", { term, offset, limit: 10 });
  picture.getElementById(term).scratch("added", offset + edges.length);
  addToPicture([term], edges);
}

function pathLine(path) {
  const steps = path.edges.flatMap((edge, n) => {
    const name = relationName(edge.relation);
    return [element("small", {}, edge.end === path.concepts[n + 1] ? ` ${name} → ` : ` ← ${name} `), conceptLink(path.concepts[n + 1])];
  });
  return element("li", {}, conceptLink(path.concepts[0]), ...steps);
}

async function showPaths({ start, end }) {
  byId("paths").replaceChildren();
  if (!start || !end) return;
  const found = await askForView("/api/paths", { start, end, k: 8 });
  const none = "No path of up to six steps avoids the hubs.";
  byId("paths").replaceChildren(found.paths.length ? element("ol", {}, ...found.paths.map(pathLine)) : none);
  draw([found.start, found.end], found.paths.flatMap((path) => path.edges), CLICK_HINT);
}

const askForCompletions = latestOnly();

async function complete({ target }) {
  const found = target.value.trim() ? await askForCompletions("/api/search", { prefix: target.value, limit: 10 }).catch(() => null) : null;
  const values = (found?.concepts ?? []).map(({ concept, name }) => (target.value.startsWith("/c/") ? concept : name));
  byId("completions").replaceChildren(...values.map((value) => element("option", { value })));
}
