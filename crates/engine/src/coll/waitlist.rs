//! Barriers that end in order, on a counter that has to be polled. One task does that for all of a team's.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::base::error::Result;
use crate::progress::{self, Request, Status, TaskState};
use crate::sys::sync::Mutex;

/// The requests, by rising number. There is a task exactly while there is a request.
#[derive(Default)]
pub struct Waitlist(Arc<Mutex<VecDeque<(u64, Request)>>>);

impl Waitlist {
    /// Completes `request` once the barrier with this number has ended. Every call gives an equivalent `has_ended`.
    pub fn add(&self, number: u64, request: Request, has_ended: impl Fn(u64) -> Result<bool> + Send + 'static) {
        let mut waiting = self.0.lock();
        let place = waiting.partition_point(|&(earlier, _)| earlier < number);
        waiting.insert(place, (number, request));
        if waiting.len() > 1 {
            return;
        }
        drop(waiting);
        let list = self.0.clone();
        progress::spawn_in(request.lane(), move || {
            let (mut waiting, mut step) = (list.lock(), TaskState::Idle);
            while let Some(&(number, request)) = waiting.front() {
                let outcome = match has_ended(number) {
                    Ok(false) => return step,
                    outcome => outcome.map(drop),
                };
                waiting.pop_front();
                request.complete(Status::EMPTY, outcome).expect("only its task completes a barrier");
                step = TaskState::Progressed;
            }
            TaskState::Done
        });
    }
}
