let conversation;

async function showChat() {
  if (byId("chat-run").length) return;
  const { runs } = await askForView("/api/chat/runs").catch(() => ({ runs: [] }));
  byId("chat-run").replaceChildren(...runs.map(({ name, task }) => element("option", { value: name }, `${name} (${task})`)));
  byId("chat-off").hidden = runs.length > 0;
  byId("photograph-form").hidden = !runs.length;
}

function showRegions(regions) {
  byId("regions").replaceChildren(...regions.filter(({ box }) => box).map(({ box: [left, top, right, bottom], weight, label, number }) => {
    const frame = element("div", {}, element("span", {}, `${label || `region ${number}`} ${Math.round(100 * weight)}%`));
    frame.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    frame.style.opacity = 0.2 + 0.8 * weight / regions[0].weight;
    return frame;
  }));
}

byId("photograph-form").onsubmit = reporting(async (event) => {
  event.preventDefault();
  const { run, caption, file } = Object.fromEntries(new FormData(event.target));
  byId("question-form").hidden = true;
  byId("answers").replaceChildren("Reading the photograph…");
  showRegions([]);
  URL.revokeObjectURL(byId("photograph").src);
  byId("photograph").src = URL.createObjectURL(file);
  const started = await askForView("/api/chat/photograph", { run, ...(caption && { caption }) }, file)
    .finally(() => byId("answers").replaceChildren());
  conversation = started.conversation;
  byId("answers").append(element("small", {}, started.caption));
  byId("question-form").hidden = false;
});

byId("question-form").onsubmit = reporting(async (event) => {
  event.preventDefault();
  const asked = { conversation, question: event.target.elements.question.value };
  const { question, answer, regions, facts } = await ask("/api/chat/question", {}, asked);
  if (asked.conversation !== conversation) return;
  const used = facts.map(({ start, relation, end }) => element("div", {}, conceptLink(start), relation, conceptLink(end)));
  const turn = element("div", { onmouseenter: () => showRegions(regions) },
    element("h3", {}, question), element("p", { className: "answer" }, answer), element("small", {}, ...used));
  byId("answers").prepend(turn);
  showRegions(regions);
  event.target.reset();
});
