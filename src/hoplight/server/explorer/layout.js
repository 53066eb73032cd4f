// Where each node of the reasons goes: sources on the left, the ranked items on the right, and what links them between.

const NODES_PER_ROW = 1.5;

/** Nodes have a `column` and a `y` in rows. Each node and edge has the `rows` whose reasons pass through it. */
export function layOut(items) {
  const height = Math.max(items.length, 4);
  for (const most of [3, 2, 1]) {
    const graph = graphOf(items, most);
    if (most === 1 || graph.columns.every((column) => column.length <= height * NODES_PER_ROW)) {
      for (const column of graph.columns) spread(column, height);
      return { ...graph, height };
    }
  }
}

function graphOf(items, most) {
  // Weights compare the paths of one item only, so each is taken as a share of its item's heaviest.
  const paths = items.flatMap((item, row) => {
    const heaviest = Math.max(...item.paths.map((path) => path.weight));
    return item.paths.slice(0, most).map((path) => ({ ...path, row, strength: path.weight / heaviest || 0 }));
  });
  const depth = Math.max(1, ...paths.map((path) => path.steps.length));
  const columns = Array.from({ length: depth }, () => []);
  const nodes = new Map();
  const edges = new Map();
  const ends = items.map((_, row) => ({ key: `end ${row}`, column: depth, y: row + 0.5 }));

  function visit(column, id, name, relation, row) {
    const key = `${column} ${id}`;
    if (!nodes.has(key)) {
      nodes.set(key, { key, column, name, relation, rows: new Set() });
      columns[column].push(nodes.get(key));
    }
    nodes.get(key).rows.add(row);
    return nodes.get(key);
  }

  for (const { item, name, steps, strength, row } of paths) {
    const between = steps.slice(0, -1).map((step, at) => visit(at + 1, step.node, step.name, step.relation, row));
    const route = [visit(0, item, name, "", row), ...between, ends[row]];
    route.slice(1).forEach((to, at) => {
      const key = JSON.stringify([route[at].key, to.key]);
      if (!edges.has(key))
        edges.set(key, { from: route[at], to, strength: 0, rows: new Set(), inGraph: steps.length > 0 });
      edges.get(key).strength = Math.max(edges.get(key).strength, strength);
      edges.get(key).rows.add(row);
    });
  }
  return { columns, edges: [...edges.values()] };
}

/** Each node goes as near to the middle of its rows as its neighbours allow, which keeps crossings few. */
function spread(column, height) {
  const gap = Math.min(1, height / Math.max(1, column.length));
  for (const node of column) node.y = [...node.rows].reduce((sum, row) => sum + row + 0.5, 0) / node.rows.size;
  column.sort((a, b) => a.y - b.y);
  let floor = gap / 2;
  for (const node of column) {
    node.y = Math.max(node.y, floor);
    floor = node.y + gap;
  }
  let ceiling = height - gap / 2;
  for (const node of column.toReversed()) {
    node.y = Math.min(node.y, ceiling);
    ceiling = node.y - gap;
  }
}
