use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::iter::{from_fn, successors};

use crate::classes::{CLASSES, ClassSet, class_of};
use crate::{Marks, Span};

/// Names a block until it is freed, or a free range until that range changes.
///
/// Ids are reused. They stay below 2^31, so the top bit is the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub u32);

/// Ends a list. A node of this index exists, so that links to it can be written without a test.
const NIL: u32 = 0;
/// In `Node::prev`, with a class: the node is the first of that class's list.
const FIRST: u32 = 1 << 31;
// In `Node::prev`: what a node is, if it is not a free range.
const BLOCK: u32 = u32::MAX;
const GAP: u32 = u32::MAX - 1;
const SPARE: u32 = u32::MAX - 2;

/// How many ranges of a request's own class are tried, which may each be a little too short.
const TRIES: usize = 4;

/// The nodes tile the whole address space, as blocks, free ranges and gaps that are not the heap's.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
struct Node {
    start: u64,
    end: u64,
    left: u32,
    right: u32,
    prev: u32,
    /// The next free range of the class, the next spare node, or a block's tag.
    next: u32,
}

impl Node {
    const UNUSED: Self = Self { start: 0, end: 0, left: NIL, right: NIL, prev: SPARE, next: NIL };

    #[inline]
    fn is_free(&self) -> bool {
        self.prev < SPARE
    }

    #[inline]
    fn len(&self) -> u64 {
        self.end - self.start
    }

    #[inline]
    fn span(&self) -> Span {
        Span { start: self.start, end: self.end }
    }
}

/// A set of address ranges, cut into blocks. A request takes the low end of the range that fits
/// it best, to within 3%, and a freed block joins its free neighbours at once.
#[derive(Clone, Debug)]
pub struct Heap {
    nodes: Vec<Node>,
    spare: u32,
    lists: Box<[u32; CLASSES]>,
    classes: ClassSet,
    gaps: Marks<u32>,
    total: u64,
}

impl Default for Heap {
    fn default() -> Self {
        Self::new()
    }
}

impl Heap {
    /// A heap with no addresses.
    pub fn new() -> Self {
        // Both ends are neighbours with node 1, which is never anything.
        let everything = Node { start: 0, end: u64::MAX, left: 1, right: 1, prev: GAP, next: NIL };
        let mut gaps = Marks::default();
        gaps.insert(0, 2);
        Self {
            nodes: vec![Node::UNUSED, Node::UNUSED, everything],
            spare: NIL,
            lists: Box::new([NIL; CLASSES]),
            classes: ClassSet::default(),
            gaps,
            total: 0,
        }
    }

    /// The number of addresses that the heap has, free or in blocks.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Cuts a block of `len` from a free range, and gives its id and its start.
    ///
    /// Gives `None` for zero, or where [`fit`](Self::fit) does.
    #[inline(always)]
    pub fn allocate(&mut self, len: u64) -> Option<(Id, u64)> {
        let Id(index) = self.fit(len)?;
        let node = *self.node(index);
        self.unlist(&node);
        if node.len() > len {
            let rest = self.split(index, node.start + len);
            self.list(rest, node.len() - len);
        }
        self.make_block(index);
        Some((Id(index), node.start))
    }

    /// The free range that a block of `len` would be cut from.
    ///
    /// To stay in constant time it may overlook a range that is under 4% longer than `len`.
    #[inline(always)]
    pub fn fit(&self, len: u64) -> Option<Id> {
        if len == 0 {
            return None;
        }
        let class = self.classes.at_least(class_of(len))?;
        let first = self.lists[class];
        if self.node(first).len() >= len { Some(Id(first)) } else { self.fit_further(class, len) }
    }

    #[inline(never)]
    fn fit_further(&self, class: usize, len: u64) -> Option<Id> {
        let near = self.members(class).take(TRIES).find(|&index| self.node(index).len() >= len);
        near.or_else(|| Some(self.lists[self.classes.at_least(class + 1)?])).map(Id)
    }

    /// Frees a block, and gives the length of the free range that it is now part of.
    ///
    /// Gives `None`, and changes nothing, if `block` names no block.
    #[inline(always)]
    pub fn free(&mut self, block: Id) -> Option<u64> {
        self.block(block)?;
        Some(self.join_and_list(block.0))
    }

    /// A block's addresses and its tag, or `None` if `block` names no block.
    #[inline]
    pub fn block(&self, block: Id) -> Option<(Span, u32)> {
        self.nodes
            .get(block.0 as usize)
            .filter(|node| node.prev == BLOCK)
            .map(|node| (node.span(), node.next))
    }

    /// Keeps a number with a block. A new block's tag is 0. Gives `None` if there is no such block.
    pub fn set_tag(&mut self, block: Id, tag: u32) -> Option<()> {
        self.block(block)?;
        self.node_mut(block.0).next = tag;
        Some(())
    }

    /// A free range's addresses, or `None` if `range` names no free range.
    pub fn free_range(&self, range: Id) -> Option<Span> {
        self.nodes
            .get(range.0 as usize)
            .filter(|node| range.0 != NIL && node.is_free())
            .map(Node::span)
    }

    /// The free ranges, from long to short. Those within 4% of each other come in any order.
    pub fn free_ranges(&self) -> impl Iterator<Item = (Id, Span)> {
        let (mut class, mut index) = (CLASSES, NIL);
        from_fn(move || {
            if index == NIL {
                class = self.classes.below(class)?;
                index = self.lists[class];
            }
            let node = self.node(index);
            Some((Id(core::mem::replace(&mut index, node.next)), node.span()))
        })
    }

    /// Makes a block of exactly `span`, or gives `None` unless it is a part of the free `range`.
    pub fn carve(&mut self, range: Id, span: Span) -> Option<Id> {
        let whole =
            self.free_range(range).filter(|whole| whole.covers(span) && !span.is_empty())?;
        let mut index = range.0;
        self.unlist(&{ *self.node(index) });
        if whole.start < span.start {
            index = self.split(index, span.start);
            self.list(range.0, span.start - whole.start);
        }
        if span.end < whole.end {
            let rest = self.split(index, span.end);
            self.list(rest, whole.end - span.end);
        }
        self.make_block(index);
        Some(Id(index))
    }

    /// Gives up exactly `span`, or gives `None` unless it is a part of the free `range`.
    pub fn take(&mut self, range: Id, span: Span) -> Option<Span> {
        let block = self.carve(range, span)?;
        self.remove(block)
    }

    /// Adds free addresses, and gives the free range that they are now part of.
    ///
    /// Gives `None`, and changes nothing, if `span` is empty or the heap has any of it already.
    /// This and [`remove`](Self::remove) take time logarithmic in the number of separate stretches.
    pub fn insert(&mut self, span: Span) -> Option<Id> {
        let (_, &gap) = self.gaps.floor(span.start)?;
        let whole =
            Some(self.node(gap).span()).filter(|whole| whole.covers(span) && !span.is_empty())?;
        let index = if whole.start < span.start {
            self.split(gap, span.start)
        } else {
            self.gaps.pop_within(span.start, span.start)?
        };
        if span.end < whole.end {
            let rest = self.split(index, span.end);
            self.node_mut(rest).prev = GAP;
            self.gaps.insert(span.end, rest);
        }
        self.total += span.len();
        self.join_and_list(index);
        Some(Id(index))
    }

    /// Gives up a block's or a free range's addresses, or gives `None` if `id` names neither.
    pub fn remove(&mut self, id: Id) -> Option<Span> {
        let span = self.free_range(id).or_else(|| Some(self.block(id)?.0))?;
        let node = *self.node(id.0);
        if node.is_free() {
            self.unlist(&node);
        }
        self.node_mut(id.0).prev = GAP;
        if self.node(node.right).prev == GAP {
            self.gaps.pop_within(span.end, span.end);
            self.absorb_right(id.0, node.right);
        }
        if self.node(node.left).prev == GAP {
            self.absorb_right(node.left, id.0);
        } else {
            self.gaps.insert(span.start, id.0);
        }
        self.total -= span.len();
        Some(span)
    }

    #[inline]
    fn node(&self, index: u32) -> &Node {
        &self.nodes[index as usize]
    }

    #[inline]
    fn node_mut(&mut self, index: u32) -> &mut Node {
        &mut self.nodes[index as usize]
    }

    fn members(&self, class: usize) -> impl Iterator<Item = u32> {
        successors(Some(self.lists[class]), |&index| Some(self.node(index).next))
            .take_while(|&index| index != NIL)
    }

    #[inline]
    fn make_block(&mut self, index: u32) {
        let node = self.node_mut(index);
        (node.prev, node.next) = (BLOCK, 0);
    }

    /// Makes an unlisted node a free range that takes in its free neighbours, and gives its length.
    #[inline(always)]
    fn join_and_list(&mut self, index: u32) -> u64 {
        let Node { left, right, .. } = *self.node(index);
        let neighbour = *self.node(right);
        if neighbour.is_free() {
            self.unlist(&neighbour);
            self.absorb_right(index, right);
        }
        let neighbour = *self.node(left);
        if neighbour.is_free() {
            self.unlist(&neighbour);
            let node = self.node_mut(index);
            (node.start, node.left) = (neighbour.start, neighbour.left);
            self.node_mut(neighbour.left).right = index;
            self.retire(left);
        }
        let len = self.node(index).len();
        self.list(index, len);
        len
    }

    #[inline(always)]
    fn absorb_right(&mut self, index: u32, right: u32) {
        let Node { end, right: beyond, .. } = *self.node(right);
        let node = self.node_mut(index);
        (node.end, node.right) = (end, beyond);
        self.node_mut(beyond).left = index;
        self.retire(right);
    }

    /// Moves a node's addresses from `at` on into a new node, whose state the caller sets.
    #[inline(always)]
    fn split(&mut self, index: u32, at: u64) -> u32 {
        if self.spare == NIL {
            self.add_spare();
        }
        let new = self.spare;
        self.spare = self.node(new).next;
        let node = self.node_mut(index);
        let (end, right) = (node.end, node.right);
        (node.end, node.right) = (at, new);
        let node = self.node_mut(new);
        (node.start, node.end, node.left, node.right) = (at, end, index, right);
        self.node_mut(right).left = new;
        new
    }

    #[cold]
    fn add_spare(&mut self) {
        assert!(self.nodes.len() < FIRST as usize, "a heap holds fewer than 2^31 ranges");
        self.spare = self.nodes.len() as u32;
        self.nodes.push(Node::UNUSED);
    }

    #[inline(always)]
    fn retire(&mut self, index: u32) {
        let next = core::mem::replace(&mut self.spare, index);
        let node = self.node_mut(index);
        (node.prev, node.next) = (SPARE, next);
    }

    #[inline(always)]
    fn list(&mut self, index: u32, len: u64) {
        let class = class_of(len);
        let next = core::mem::replace(&mut self.lists[class], index);
        let node = self.node_mut(index);
        (node.prev, node.next) = (FIRST | class as u32, next);
        self.node_mut(next).prev = index;
        self.classes.insert(class);
    }

    #[inline(always)]
    fn unlist(&mut self, node: &Node) {
        self.node_mut(node.next).prev = node.prev;
        if node.prev >= FIRST {
            let class = node.prev as usize % CLASSES;
            self.lists[class] = node.next;
            self.classes.remove_if(class, node.next == NIL);
        } else {
            self.node_mut(node.prev).next = node.next;
        }
    }
}
