// Text from the graph or the user only ever becomes a text node, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const byId = (id) => document.getElementById(id);
const relationName = (uri) => uri.replace("/r/", "");

function conceptName(uri) {
  const [, , language, term] = uri.split("/");
  return term.replaceAll("_", " ") + (language === "en" ? "" : ` (${language})`);
}

function conceptLink(uri) {
  const href = `#${new URLSearchParams({ view: "concept", term: uri })}`;
  return element("a", { className: "chip", href, title: uri }, conceptName(uri));
}

async function ask(path, parameters = {}, body = undefined) {
  const [kind, content] = body instanceof Blob ? ["octet-stream", body] : ["json", JSON.stringify(body)];
  const post = body && { method: "POST", headers: { "Content-Type": `application/${kind}` }, body: content };
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, post);
  const answer = await response.json();
  if (answer.error) throw new Error(answer.error.details);
  return answer;
}

// An `ask` whose promise never settles once a later call has been made, so a slow answer cannot replace a newer one.
function latestOnly() {
  let calls = 0;
  return (...request) => {
    const mine = ++calls;
    return new Promise((resolve, reject) =>
      ask(...request).then((answer) => mine === calls && resolve(answer), (error) => mine === calls && reject(error)));
  };
}

const askForView = latestOnly();

function reporting(action) {
  return async (...values) => {
    byId("problem").hidden = true;
    try {
      await action(...values);
    } catch (error) {
      Object.assign(byId("problem"), { textContent: error.message, hidden: false });
    }
  };
}
