//! An allocation as passes see it: a list of instructions for each block and for each edge.

use regcert_spec::{
    Action, Allocation, BlockId, EdgeId, Flags, Function, ListedBlock, ListedStep, Listing, Op,
    OpKind, Target, Variant, VariantId,
};

/// A place for code. An edge's code runs after the edge's own effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    /// A source block.
    Block(BlockId),
    /// A source edge.
    Edge(EdgeId),
}

/// Where the code of an edge ends up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Home {
    BeforeTerminator,
    TopOfTarget,
    EdgeBlock,
    Nowhere,
}

/// An allocation being rewritten. It has no live-ins and no `killed` or `dead` flags, since passes
/// change where values are live.
#[derive(Clone)]
pub struct Code<'a> {
    /// The target.
    pub target: &'a Target,
    /// The source function.
    pub function: &'a Function,
    /// The source's blocks, with its edges as successors.
    listing: Listing,
    on_edge: Vec<Vec<ListedStep>>,
    /// By edge.
    origins: Vec<(BlockId, Home)>,
    /// By block.
    entries: Vec<Vec<EdgeId>>,
    /// What has been borrowed mutably since the manager last looked.
    pub(super) touched: Vec<Node>,
}

impl<'a> Code<'a> {
    /// Unpacks a legal allocation.
    pub fn new(target: &'a Target, function: &'a Function, allocation: &Allocation) -> Self {
        let mut listing = Listing::from(allocation);
        for block in &mut listing.blocks {
            block.live_ins = None;
            for operand in block.steps.iter_mut().flat_map(|step| &mut step.operands) {
                operand.flags = Flags { killed: false, dead: false, ..operand.flags };
            }
        }
        let mut entries = vec![Vec::new(); function.blocks.len()];
        for (index, edge) in function.edges.iter().enumerate() {
            entries[edge.to.index()].push(EdgeId::new(index));
        }
        let (mut on_edge, mut origins) = (Vec::new(), Vec::new());
        for from in function.block_ids() {
            for (position, edge) in function.edge_ids(from).enumerate() {
                let (to, split) =
                    (function.edges[edge].to, allocation.edge_block(function, from, edge));
                listing.blocks[from.index()].successors[position] = to;
                let steps = split.map(|on| std::mem::take(&mut listing.blocks[on.index()].steps));
                on_edge.push(steps.unwrap_or_default());
                let home = home(function, from, edge, entries[to.index()].len());
                origins.push((from, if split.is_some() { Home::EdgeBlock } else { home }));
            }
        }
        listing.blocks.truncate(function.blocks.len());
        Self { target, function, listing, on_edge, origins, entries, touched: Vec::new() }
    }

    /// Packs the code. An edge is split only if its code fits in neither of its blocks.
    pub fn allocation(&self) -> Allocation {
        let mut listing = self.listing.clone();
        for (index, steps) in self.on_edge.iter().enumerate().filter(|(_, steps)| !steps.is_empty())
        {
            let (to, (from, home)) = (self.function.edges[index].to, self.origins[index]);
            let steps = steps.iter().cloned();
            match home {
                Home::BeforeTerminator => {
                    let block = &mut listing.blocks[from.index()].steps;
                    block.splice(block.len() - 1..block.len() - 1, steps);
                }
                Home::TopOfTarget => drop(listing.blocks[to.index()].steps.splice(0..0, steps)),
                Home::EdgeBlock | Home::Nowhere => {
                    let position = index - self.function.blocks[from].edges.start as usize;
                    listing.blocks[from.index()].successors[position] =
                        BlockId::new(listing.blocks.len());
                    let steps = steps.collect();
                    listing.blocks.push(ListedBlock {
                        steps,
                        successors: vec![to],
                        live_ins: None,
                    });
                }
            }
        }
        Allocation::from(&listing)
    }

    /// The instructions of `node`.
    pub fn steps(&self, node: Node) -> &[ListedStep] {
        match node {
            Node::Block(block) => &self.listing.blocks[block.index()].steps,
            Node::Edge(edge) => &self.on_edge[edge.index()],
        }
    }

    /// The instructions of `node`, to change. The manager takes the call itself as a change.
    pub fn steps_mut(&mut self, node: Node) -> &mut Vec<ListedStep> {
        self.touched.push(node);
        match node {
            Node::Block(block) => &mut self.listing.blocks[block.index()].steps,
            Node::Edge(edge) => &mut self.on_edge[edge.index()],
        }
    }

    /// For an op or a variant, the form that `step` has.
    pub fn form(&self, step: &ListedStep) -> Option<&Op> {
        self.listing.form(self.function, step)
    }

    /// Bytes of spill space.
    pub fn frame_size(&self) -> u32 {
        self.listing.frame_size
    }

    /// Changes the bytes of spill space.
    pub fn set_frame_size(&mut self, bytes: u32) {
        self.listing.frame_size = bytes;
    }

    /// A folded or commuted form that the code uses.
    pub fn variant(&self, id: VariantId) -> &Variant {
        &self.listing.variants[id]
    }

    /// Lets the code use `variant`.
    pub fn add_variant(&mut self, variant: Variant) -> VariantId {
        self.listing.add_variant(variant)
    }

    /// Whether the code of `edge` runs in a block of its own, and not in one of the edge's two.
    pub fn has_own_block(&self, edge: EdgeId) -> bool {
        self.origins[edge.index()].1 == Home::EdgeBlock
    }

    /// Whether `node` can have code. Some edges that cannot be split cannot.
    pub fn can_hold_code(&self, node: Node) -> bool {
        !matches!(node, Node::Edge(edge) if self.origins[edge.index()].1 == Home::Nowhere)
    }

    /// The frequency at which the code of `node` will be priced.
    pub fn frequency(&self, node: Node) -> f64 {
        let function = self.function;
        match node {
            Node::Block(block) => function.blocks[block].frequency,
            Node::Edge(edge) => match self.origins[edge.index()] {
                (from, Home::BeforeTerminator) => function.blocks[from].frequency,
                (_, Home::TopOfTarget) => function.blocks[function.edges[edge].to].frequency,
                _ => function.edges[edge].frequency,
            },
        }
    }

    /// Every block, each followed by its edges.
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        let with_edges =
            |block| std::iter::once(Node::Block(block)).chain(self.successors(Node::Block(block)));
        self.function.block_ids().flat_map(with_edges)
    }

    /// The number of nodes.
    pub fn node_count(&self) -> usize {
        self.entries.len() + self.on_edge.len()
    }

    /// A dense number for `node`, below [`Self::node_count`].
    pub fn number(&self, node: Node) -> usize {
        match node {
            Node::Block(block) => block.index(),
            Node::Edge(edge) => self.entries.len() + edge.index(),
        }
    }

    /// The edges out of a block, or the target of an edge.
    pub fn successors(&self, node: Node) -> impl Iterator<Item = Node> + use<> {
        let (edges, target) = match node {
            Node::Block(block) => (Some(self.function.edge_ids(block)), None),
            Node::Edge(edge) => (None, Some(Node::Block(self.function.edges[edge].to))),
        };
        edges.into_iter().flatten().map(Node::Edge).chain(target)
    }

    /// The edges into a block, or the origin of an edge.
    pub fn predecessors(&self, node: Node) -> impl Iterator<Item = Node> {
        let (edges, origin) = match node {
            Node::Block(block) => (&self.entries[block.index()][..], None),
            Node::Edge(edge) => (&[][..], Some(Node::Block(self.origins[edge.index()].0))),
        };
        edges.iter().copied().map(Node::Edge).chain(origin)
    }

    /// Whether `node` has the source's effects, in order, and no code where none can run.
    pub(super) fn keeps_effects(&self, node: Node) -> bool {
        let effect = |step: &ListedStep| {
            let base = match step.action {
                Action::Op(op) => op,
                Action::Variant(variant) => self.listing.variants[variant].base,
                Action::Move(_) | Action::Forget => return None,
            };
            self.function.ops[base].kind.is_effect().then_some(base)
        };
        let (steps, function) = (self.steps(node), self.function);
        let mut effects = steps.iter().filter_map(effect);
        let Node::Block(block) = node else {
            return effects.next().is_none() && (steps.is_empty() || self.can_hold_code(node));
        };
        let source = function.inst_ids(block).filter(|&inst| function.op(inst).kind.is_effect());
        effects.eq(source.map(|inst| function.insts[inst].op))
            && steps.last().and_then(effect).is_some()
    }
}

fn home(function: &Function, from: BlockId, edge: EdgeId, entries_of_target: usize) -> Home {
    let (edge, terminator) = (&function.edges[edge], function.op(function.terminator(from)));
    let is_plain_jump = function.blocks[from].edges.len() == 1
        && edge.effect.is_none()
        && terminator.kind == OpKind::Effect
        && terminator.operands.is_empty()
        && terminator.clobbers.is_empty();
    // Stated frequencies need not add up, and an edge may be far colder than its block.
    let suits = |block: BlockId| {
        !edge.splittable || edge.frequency >= 0.99 * function.blocks[block].frequency
    };
    if entries_of_target == 1 && suits(edge.to) {
        Home::TopOfTarget
    } else if is_plain_jump && suits(from) {
        Home::BeforeTerminator
    } else if edge.splittable {
        Home::EdgeBlock
    } else {
        Home::Nowhere
    }
}
