//! Which node each rank of a job is on, in the notation of the key `PMI_process_mapping`.
//!
//! The text is `(vector,ITEM,...)`. An item is a node's number, for one rank; `(a,n,p)`, for `p` consecutive ranks on
//! each of `n` nodes from `a` on; or `[ITEM,...]xN`, for `N` repeats. A list that covers too few ranks starts again.

use std::fmt::{self, Display};

/// How deep repeats may nest.
const DEEPEST: usize = 8;

/// A map from ranks to nodes. Its size grows with the irregularities of the layout, not with the job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Never empty.
    blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Block {
    first_rank: usize,
    first_node: u32,
    nodes: u32,
    ranks_each: u32,
}

impl Block {
    fn end(&self) -> usize {
        self.first_rank + self.nodes as usize * self.ranks_each as usize
    }
}

impl Mapping {
    /// All ranks on one node.
    pub fn single() -> Self {
        Self { blocks: vec![Block { first_rank: 0, first_node: 0, nodes: 1, ranks_each: 1 }] }
    }

    /// Reads the map of a job of `size` ranks. Launchers give no text, or a cut one, if it is too long for them.
    pub fn parse(text: &str, size: usize) -> Option<Self> {
        let mut parser = Parser { rest: text.trim().strip_prefix("(vector,")?, blocks: Vec::new(), size };
        parser.list(0)?;
        (parser.rest == ")" && !parser.blocks.is_empty()).then_some(Self { blocks: parser.blocks })
    }

    pub fn node(&self, rank: usize) -> u32 {
        let rank = rank % covered(&self.blocks);
        let block = &self.blocks[self.blocks.partition_point(|block| block.end() <= rank)];
        block.first_node + ((rank - block.first_rank) / block.ranks_each as usize) as u32
    }
}

fn covered(blocks: &[Block]) -> usize {
    blocks.last().map_or(0, Block::end)
}

/// From the node of each rank.
impl FromIterator<u32> for Mapping {
    fn from_iter<I: IntoIterator<Item = u32>>(nodes: I) -> Self {
        let mut blocks = Vec::<Block>::new();
        for run in Vec::from_iter(nodes).chunk_by(u32::eq) {
            let (first_rank, first_node, ranks_each) = (covered(&blocks), run[0], run.len() as u32);
            match blocks.last_mut() {
                Some(last) if (last.first_node + last.nodes, last.ranks_each) == (first_node, ranks_each) => {
                    last.nodes += 1;
                }
                _ => blocks.push(Block { first_rank, first_node, nodes: 1, ranks_each }),
            }
        }
        if blocks.is_empty() { Self::single() } else { Self { blocks } }
    }
}

impl Display for Mapping {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "(vector")?;
        for Block { first_node, nodes, ranks_each, .. } in &self.blocks {
            write!(out, ",({first_node},{nodes},{ranks_each})")?;
        }
        write!(out, ")")
    }
}

struct Parser<'a> {
    rest: &'a str,
    blocks: Vec<Block>,
    size: usize,
}

impl Parser<'_> {
    fn list(&mut self, depth: usize) -> Option<()> {
        self.item(depth)?;
        while self.skip(",").is_some() {
            self.item(depth)?;
        }
        Some(())
    }

    fn item(&mut self, depth: usize) -> Option<()> {
        if depth < DEEPEST && self.skip("[").is_some() {
            let start = self.blocks.len();
            self.list(depth + 1)?;
            self.skip("]x")?;
            let (times, once) = (self.number("").filter(|&times| times > 0)?, self.blocks[start..].to_vec());
            for block in once.iter().cycle().take(once.len() * (times as usize - 1)) {
                if !self.add(*block) {
                    break;
                }
            }
            return Some(());
        }
        let (first_node, nodes, ranks_each) = match self.skip("(") {
            Some(()) => (self.number(",")?, self.number(",")?, self.number(")")?),
            None => (self.number("")?, 1, 1),
        };
        first_node.checked_add(nodes).filter(|_| nodes > 0 && ranks_each > 0)?;
        self.add(Block { first_rank: 0, first_node, nodes, ranks_each });
        Some(())
    }

    /// `false` if every rank has its node already.
    fn add(&mut self, block: Block) -> bool {
        let first_rank = covered(&self.blocks);
        self.blocks.extend((first_rank < self.size).then_some(Block { first_rank, ..block }));
        first_rank < self.size
    }

    fn skip(&mut self, text: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(text)?;
        Some(())
    }

    fn number(&mut self, follower: &str) -> Option<u32> {
        let (digits, rest) = self.rest.split_at(self.rest.find(|letter: char| !letter.is_ascii_digit())?);
        self.rest = rest.strip_prefix(follower)?;
        digits.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn nodes(text: &str, size: usize) -> Option<Vec<u32>> {
        Mapping::parse(text, size).map(|mapping| (0..size).map(|rank| mapping.node(rank)).collect())
    }

    #[test]
    fn every_launchers_form_is_read() {
        for (text, expected) in [
            ("(vector,(0,2,2))", &[0, 0, 1, 1][..]),
            ("(vector,(0,2,2))", &[0, 0, 1]),
            ("(vector,(0,1,2),1)", &[0, 0, 1]),
            ("(vector,(0,2,1))", &[0, 1, 0, 1, 0]),
            ("(vector,[(0,2,1)]x2,0)", &[0, 1, 0, 1, 0]),
            ("(vector,(0,1,1))", &[0, 0, 0, 0]),
            ("(vector,0)", &[0]),
            ("(vector,[[2]x2,(0,1,1)]x4000000000,7)", &[2, 2, 0, 2, 2, 0, 2]),
        ] {
            assert_eq!(nodes(text, expected.len()).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn a_cut_or_senseless_text_is_no_map() {
        for text in ["", "(vector,)", "(vector,(0,2,2),(2,1", "(vector,(0,0,1))", "(vector,[0]x0)", "(vector,-1)"] {
            assert_eq!(nodes(text, 4), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_layout_survives_its_text(layout in prop::collection::vec(0..4u32, 1..40)) {
            let text = Mapping::from_iter(layout.iter().copied()).to_string();
            prop_assert_eq!(nodes(&text, layout.len()), Some(layout));
        }

        #[test]
        fn whatever_is_accepted_survives_its_text(items in r"(\[|\]x[0-3]|,|[0-9]{1,10}|\([0-2],[0-2],[0-2]\)){0,5}") {
            if let Some(mapping) = Mapping::parse(&format!("(vector,{items})"), 9) {
                prop_assert_eq!(Mapping::parse(&mapping.to_string(), 9), Some(mapping));
            }
        }
    }
}
