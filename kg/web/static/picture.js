const picture = cytoscape({
  container: byId("picture"),
  maxZoom: 1.5,
  minZoom: 0.1,
  style: [
    { selector: "node", style: { label: "data(label)", width: 14, height: 14, "background-color": "#5b9bd0", "font-size": 14, "text-margin-y": -3, "text-outline-color": "#f7f9fb", "text-outline-width": 2 } },
    { selector: "node.main", style: { width: 26, height: 26, "background-color": "#f2ab27", "font-size": 17, "font-weight": "bold" } },
    { selector: "edge", style: { label: "data(label)", width: 1.4, "curve-style": "bezier", "line-color": "#a9b9c9", "target-arrow-color": "#a9b9c9", "target-arrow-shape": "triangle", "font-size": 10, color: "#586878", "text-rotation": "autorotate", "text-outline-color": "#f7f9fb", "text-outline-width": 2 } },
    { selector: "edge.threshold", style: { "line-style": "dashed", "line-color": "#dd9088", "target-arrow-color": "#dd9088" } },
    { selector: "edge.max_edges", style: { "line-style": "dotted", "line-color": "#c9a04e", "target-arrow-color": "#c9a04e" } },
  ],
});

function addToPicture(mainConcepts, edges) {
  const fresh = picture.elements().empty();
  const near = picture.getElementById(mainConcepts[0] ?? "").position() ?? { x: 0, y: 0 };
  const add = (data, more) => picture.getElementById(data.id).empty() && picture.add({ data, ...more });
  [...mainConcepts, ...edges.flatMap((edge) => [edge.start, edge.end])].forEach((id, n) =>
    add({ id, label: conceptName(id) }, { position: { x: near.x + 120 * Math.cos(n), y: near.y + 120 * Math.sin(n) } }));
  for (const { start, relation, end, fate } of edges) {
    add({ id: JSON.stringify([start, relation, end]), source: start, target: end, label: relationName(relation) }, { classes: fate });
  }
  for (const id of mainConcepts) picture.getElementById(id).addClass("main");
  picture.resize();
  picture.layout({ name: "cose", animate: false, randomize: fresh, idealEdgeLength: 110, nodeRepulsion: 400000, nodeDimensionsIncludeLabels: true, padding: 30 }).run();
}

function draw(mainConcepts, edges, hint) {
  picture.elements().remove();
  byId("hint").textContent = hint;
  addToPicture(mainConcepts, edges);
}
