async function showRoutes() {
  const { paths, components } = await askForView("/openapi.json");
  const routes = Object.entries(paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, route]) => {
    const schema = route.requestBody?.content["application/json"]?.schema.$ref.split("/").pop();
    const fields = Object.keys(components.schemas[schema]?.properties ?? {});
    const names = [...(route.parameters ?? []).filter((each) => each.in === "query").map((each) => each.name), ...fields];
    const heading = element("h3", {}, `${method.toUpperCase()} ${path}`);
    return element("div", {}, heading, route.description ?? "", element("br", {}), element("small", {}, names.join(", ")));
  }));
  byId("api-view").replaceChildren(element("a", { href: "/openapi.json" }, "The OpenAPI description"), ...routes);
}

const VIEWS = { concept: showConcept, paths: showPaths, dialog: () => showDialog(), chat: showChat, api: showRoutes };
let currentView;

function openView(view, fields = {}) {
  currentView = Object.hasOwn(VIEWS, view ?? "") ? view : "concept";
  for (const name of Object.keys(VIEWS)) byId(`${name}-view`).hidden = name !== currentView;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = String(link.dataset.view === currentView);
  for (const input of byId(`${currentView}-view`).querySelectorAll("input[list]")) input.value = fields[input.name] ?? "";
  byId("looked-at").hidden = !(byId("picture").hidden = currentView === "chat");
  draw([], [], "");
  return VIEWS[currentView](fields);
}

const followAddress = reporting(() => {
  const { view, ...fields } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return openView(view, fields);
});

function startLive() {
  for (const view of ["concept", "paths"]) {
    byId(`${view}-form`).oninput = complete;
    byId(`${view}-form`).onsubmit = (event) => {
      event.preventDefault();
      const address = `#${new URLSearchParams([["view", view], ...new FormData(event.target)])}`;
      if (location.hash === address) followAddress();
      else location.hash = address;
    };
  }
  picture.on("tap", "node", reporting(({ target }) => currentView !== "dialog" && expandConcept(target.id())));
  window.onhashchange = followAddress;
  followAddress();
  ask("/api/info").then((info) => {
    byId("size").textContent = `${info.concepts.toLocaleString()} concepts, ${info.edges.toLocaleString()} edges`;
  }, () => byId("size").textContent = "no graph");
}

function startSaved(answer) {
  document.querySelector("nav").hidden = byId("dialog-form").hidden = byId("threshold").disabled = true;
  Object.assign(dialog, { answer, round: Infinity });
  openView("dialog");
}

const saved = JSON.parse(byId("saved").textContent);
if (saved) startSaved(saved);
else startLive();
