"""The tree of ClusTree (Kranen and others 2011), in arrays.

Node n owns entries 4n to 4n + 3. Three may stay, and the fourth holds an overflow until a split or a
merge. An entry of an inner node sums up its child and its own buffer. Each entry e is two summaries:
2e is its total, and 2e + 1 its buffer. The first node's entries are scratch space.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from driftnest.kernels.arrays import Floats, Ints, Records, Singles
from driftnest.kernels.jit import count, inline, routine
from driftnest.kernels.moments import blend_groups
from driftnest.kernels.scan import project, squared_distance
from driftnest.storage.declare import Unsaved, rule_of, saved
from driftnest.storage.kinds import Array, Table, integer, require
from driftnest.storage.values import COUNT, INDEX, MOMENTS, WEIGHT

FANOUT = 3
# The summaries of the row being inserted, and of a buffer that travels with it.
TRAVELER = 0
HITCHHIKER = 2

STATE = Table(
    root=COUNT,  # The index of the root node.
    height=COUNT,  # The levels of nodes.
    n_nodes=COUNT,  # In use, with the scratch node.
    n_distances=COUNT,  # Computed since the last refresh.
)


@saved
class Tree(NamedTuple):
    state: Annotated[Records, Array(STATE, 1)]
    sizes: Annotated[Ints, Array(integer(0, FANOUT), "nodes")]  # By node.
    children: Annotated[Ints, Array(INDEX, "entries")]  # By entry: a node, or -1 in a leaf.
    weights: Annotated[Floats, Array(WEIGHT, "n")]  # By summary, as are the rest.
    means: Annotated[Floats, MOMENTS["means"]]
    variances: Annotated[Floats, MOMENTS["variances"]]
    centers: Unsaved[Singles]  # By entry: the scaled mean of its total.
    origin: Unsaved[Floats]
    gain: Unsaved[Floats]


@rule_of(Tree)
def _is_a_balanced_tree(tree: Any, settings: Any) -> None:
    """Each node has four entries, each entry has two summaries, and node 0 is scratch."""
    root, height, n_nodes, _ = tree.state[0].tolist()
    require(8 * len(tree.sizes) == 2 * len(tree.children) == len(tree.weights), "the arrays differ in size")
    require(n_nodes <= len(tree.sizes) and 1 <= height <= settings["max_height"], "the tree is too large")
    level = np.array([root])
    unreached = set(range(1, n_nodes))
    for depth in range(height):
        nodes = set(level.tolist())
        require(len(nodes) == len(level) and nodes <= unreached, "a child is out of range")
        require(tree.sizes[level].all() or depth == height - 1, "an inner node is empty")
        unreached -= nodes
        level = tree.children.reshape(-1, 4)[level][np.arange(4) < tree.sizes[level, None]]
    require(not unreached and not tree.sizes[n_nodes:].any(), "a node is outside the tree")


def new_tree(n_nodes: int, n_features: int) -> Tree:
    """Return a tree whose root is an empty leaf."""
    return Tree(
        state=np.array([(1, 1, 2, 0)], STATE.dtype),
        sizes=np.zeros(n_nodes, np.int64),
        children=np.full(4 * n_nodes, -1),
        weights=np.zeros(8 * n_nodes),
        means=np.zeros((8 * n_nodes, n_features)),
        variances=np.zeros((8 * n_nodes, n_features)),
        centers=np.zeros((4 * n_nodes, n_features), np.float32),
        origin=np.zeros(n_features),
        gain=np.ones(n_features),
    )


@routine
def add(tree: Tree, target: int, source: int) -> None:
    weight = tree.weights[source]
    if weight > 0:
        tree.weights[target] += weight
        share = weight / tree.weights[target]
        blend_groups(
            tree.means[target], tree.variances[target], tree.means[source], tree.variances[source], share
        )
        if target & 1 == 0:
            project(tree.means[target], tree.origin, tree.gain, tree.centers[target >> 1])


@inline
def move(tree: Tree, target: int, source: int) -> None:
    tree.weights[target] = 0.0
    add(tree, target, source)
    tree.weights[source] = 0.0


@routine
def move_entry(tree: Tree, target: int, source: int) -> None:
    move(tree, 2 * target, 2 * source)
    move(tree, 2 * target + 1, 2 * source + 1)
    tree.children[target] = tree.children[source]


@routine
def closest_entry(tree: Tree, node: int, summary: int) -> int:
    best = 4 * node
    least = np.inf
    for entry in range(4 * node, 4 * node + tree.sizes[node]):
        square = squared_distance(tree.centers[entry], tree.centers[summary >> 1])
        if square < least:
            best = entry
            least = square
    tree.state[0].n_distances += tree.sizes[node]
    return best


@inline
def _gap(tree: Tree, node: int, left: int, right: int) -> float:
    return np.sqrt(squared_distance(tree.centers[4 * node + left], tree.centers[4 * node + right]))


@routine
def merge_closest_pair(tree: Tree, leaf: int) -> None:
    """Bring an overfull leaf back to three entries."""
    kept = count(0)
    freed = count(1)
    least = np.inf
    for right in range(1, FANOUT + 1):
        for left in range(right):
            gap = _gap(tree, leaf, left, right)
            if gap < least:
                kept = left
                freed = right
                least = gap
    tree.state[0].n_distances += 6
    add(tree, 2 * (4 * leaf + kept), 2 * (4 * leaf + freed))
    tree.weights[2 * (4 * leaf + freed)] = 0.0
    if freed != FANOUT:
        move_entry(tree, 4 * leaf + freed, 4 * leaf + FANOUT)
    tree.sizes[leaf] = FANOUT


@routine
def split(tree: Tree, node: int) -> int:
    """Split an overfull node into the two closest pairs, and return the new sibling."""
    partner = count(1)
    least = np.inf
    for other in range(1, 4):
        total = _gap(tree, node, count(0), other) + _gap(tree, node, 1 + other % 3, 1 + (other + 1) % 3)
        if total < least:
            partner = other
            least = total
    sibling = new_node(tree)
    tree.state[0].n_distances += 6
    move_entry(tree, 4 * sibling, 4 * node + 1 + partner % 3)
    move_entry(tree, 4 * sibling + 1, 4 * node + 1 + (partner + 1) % 3)
    if partner != 1:
        move_entry(tree, 4 * node + 1, 4 * node + partner)
    tree.sizes[node] = 2
    tree.sizes[sibling] = 2
    return sibling


@inline
def new_node(tree: Tree) -> int:
    tree.state[0].n_nodes += 1
    return tree.state[0].n_nodes - 1


@routine
def summarize(tree: Tree, entry: int, child: int) -> None:
    """Make an entry the sum of a child node and of its own buffer."""
    tree.children[entry] = child
    tree.weights[2 * entry] = 0.0
    add(tree, 2 * entry, 2 * entry + 1)
    for below in range(4 * child, 4 * child + tree.sizes[child]):
        add(tree, 2 * entry, 2 * below)
