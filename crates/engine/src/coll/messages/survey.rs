//! Collectives that need a fact which no rank has alone. A first schedule, the *survey*, finds it out.
//!
//! - An all-to-all may leave out its empty blocks only if each is empty at both ends. The ranks compare a digest of
//!   those that are not. If that differs they all send every block, so a wrong count has its usual outcome.
//! - A gather or scatter through leaders needs the lengths of its blocks.
//!
//! The counts of a persistent collective never change, so only its first run has a survey.

use super::execution::{Channel, Execution, Operands};
use crate::base::error::{Error, Result};
use crate::coll::algorithm::{self, Root, Shape, Sizes};
use crate::coll::call::{Blocks, check_size};
use crate::coll::select::{Algorithm, Collective};
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::op::{Builtin, Op};

pub struct Surveyed {
    /// The survey, and then the call itself.
    pub execution: Execution,
    /// What the survey works on.
    words: Vec<usize>,
    /// Present until the survey has ended.
    call: Option<(Channel, Shape, Operands)>,
    /// A block that the survey has shown to be too long. The call still runs.
    fault: Result,
    /// Why it cannot.
    refusal: Option<Error>,
}

impl Surveyed {
    pub fn is_needed(collective: Collective, algorithm: Algorithm) -> bool {
        use {Algorithm::*, Collective::*};
        matches!((collective, algorithm), (Alltoallv, Checked) | (Gatherv | Scatterv, TwoLevel))
    }

    pub fn new(channel: Channel, shape: Shape, operands: Operands) -> Result<Self> {
        let (place, datatype) = (channel.place(), Datatype::predefined(Predefined::Uint64));
        let (mut words, survey, algorithm, reducer);
        if shape.collective == Collective::Alltoallv {
            words = vec![algorithm::digest(place, &shape)];
            let size = size_of::<usize>();
            let allreduce = Shape::new(Collective::Allreduce, Sizes::Even(size), Sizes::Even(size));
            survey = Shape { in_place: true, element_size: size, ..allreduce };
            algorithm = channel.prefer(Collective::Allreduce, size);
            reducer = Some(Op::predefined(Builtin::Bxor).reducer(datatype)?);
        } else {
            let (root, layout) = (root_of(&shape), channel.layout().expect("the team spans nodes"));
            words = vec![0; 1 + layout.table_len(place.rank, root)];
            match (shape.collective, &shape.send) {
                (Collective::Gatherv, own) => words[0] = own.of(0),
                (_, Sizes::Uneven(lengths)) => words[1..].copy_from_slice(lengths),
                (_, Sizes::Even(_)) => {}
            }
            survey = Shape { root: shape.root, ..Shape::new(shape.collective, Sizes::Even(0), Sizes::Even(0)) };
            (algorithm, reducer) = (Algorithm::Lengths, None);
        }
        // SAFETY: the words stay where they are for as long as the execution lives.
        let buffer = unsafe { Buffer::new(words.as_mut_ptr().cast(), words.len(), datatype) };
        let on_words = Operands::new(&Blocks::Absent, &Blocks::Even(buffer), reducer);
        let execution = Execution::new(channel.clone(), survey, algorithm, on_words)?;
        Ok(Self { execution, words, call: Some((channel, shape, operands)), fault: Ok(()), refusal: None })
    }

    /// As [`Execution::advance`].
    pub fn advance(&mut self) -> Option<Result> {
        while self.refusal.is_none() {
            let outcome = self.execution.advance()?;
            let Some((channel, shape, operands)) = self.call.take() else {
                return Some(self.fault.clone().and(outcome));
            };
            self.refusal = outcome.and_then(|()| self.begin(channel, shape, operands)).err();
        }
        self.refusal.clone().map(Err)
    }

    fn begin(&mut self, channel: Channel, mut shape: Shape, operands: Operands) -> Result {
        let algorithm = match shape.collective {
            Collective::Alltoallv if self.words[0] == 0 => Algorithm::Sparse,
            Collective::Alltoallv => Algorithm::Direct,
            _ => {
                self.fault = self.check_lengths(channel.place().rank, &shape);
                shape.send = match self.words[..] {
                    [own] => Sizes::Even(own),
                    _ => Sizes::Uneven(self.words[1..].to_vec()),
                };
                Algorithm::TwoLevel
            }
        };
        self.execution = Execution::new(channel, shape, algorithm, operands)?;
        Ok(())
    }

    /// Names the sender of a block that is too long, whichever way that will take.
    fn check_lengths(&self, rank: usize, shape: &Shape) -> Result {
        let check = |from: usize, found: usize, room: usize| match from == rank {
            true => Ok(()),
            false => check_size(false, format_args!("the message from rank {from}"), found, room),
        };
        match (shape.collective, &shape.receive) {
            (Collective::Scatterv, own) => check(root_of(shape), self.words[0], own.of(0)),
            (_, Sizes::Uneven(rooms)) => {
                rooms.iter().enumerate().try_for_each(|(from, &room)| check(from, self.words[1 + from], room))
            }
            (_, Sizes::Even(_)) => Ok(()),
        }
    }
}

fn root_of(shape: &Shape) -> usize {
    let Root::Rank(root) = shape.root else { unreachable!("an intercommunicator has no survey") };
    root
}
