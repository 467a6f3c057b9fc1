//! `skein delegate`: does a client's work on one host. It reads requests from its input, and ends when that does.

use std::io::{self, BufRead, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::SigSet;
use skein_engine::diagnosis::{Lines, RankState, Stack};
use skein_engine::runtime;
use skein_engine::sys::threads::Activity;

use crate::debugger::crew::Crew;
use crate::sample::Sampler;
use crate::wire::{self, Answer, Member, Request, Roster};

/// How often the ranks under gdb are looked at.
pub(crate) const TICK: Duration = Duration::from_millis(50);

pub fn run() -> io::Result<()> {
    SigSet::empty().thread_set_mask()?;
    let mut first = String::new();
    io::stdin().read_line(&mut first)?;
    let Roster { host, members } = serde_json::from_str(&first)?;
    let (tell, requests) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let requests = io::stdin().lock().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        requests.for_each(|request: Request| drop(tell.send(request)));
    })?;
    let mut crew = Crew::default();
    loop {
        match requests.recv_timeout(TICK) {
            Ok(Request::Survey) => answer(&Answer::States { host, ranks: survey(&members) }),
            Ok(Request::Attach { gdb, path }) => crew.attach(host, &members, &gdb, &path),
            Ok(Request::Run { ranks, command }) => crew.run(&ranks, &command),
            Ok(Request::Interrupt { ranks }) => crew.interrupt(&ranks),
            Ok(Request::Abandon) => crew.is_abandoned = true,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        crew.tick();
    }
    crew.leave();
    Ok(())
}

/// If the client has left, the end of the input will tell.
pub(crate) fn answer(answer: &Answer) {
    let _ = io::stdout().write_all(&wire::line(answer));
}

impl Member {
    /// `None` if it has ended.
    pub(crate) fn state(&self) -> Option<RankState> {
        let (call, state) = self.post.as_ref().map(|post| post.read()).unwrap_or_default();
        state.or_else(|| {
            let stopped = Activity::is_stopped(self.pid)?.then(|| "stopped".into());
            let program = fs::read_link(format!("/proc/{}/exe", self.pid)).unwrap_or_default();
            let call = call.map_or("has not initialised MPI".into(), |call| call.to_string());
            Some(RankState {
                rank: self.rank,
                size: self.size,
                pid: self.pid,
                thread: self.pid as i32,
                host: runtime::host_name(),
                program: program.file_name().unwrap_or_default().to_string_lossy().into(),
                state: Some(Vec::from_iter([call].into_iter().chain(stopped)).join(", ")),
                ..RankState::default()
            })
        })
    }
}

fn survey(members: &[Member]) -> Vec<(usize, RankState)> {
    let (mut sampler, mut jobs, mut ranks, mut stacks) = (Sampler::default(), Vec::new(), Vec::new(), Vec::new());
    for (job, state) in members.iter().filter_map(|member| Some((member.job, member.state()?))) {
        stacks.push(if state.waits.is_empty() { sampler.stack(&state) } else { Stack::default() });
        jobs.push(job);
        ranks.push(state);
    }
    let lines = Lines::find(stacks.iter().flat_map(|stack| &stack.0));
    ranks.iter_mut().zip(&stacks).for_each(|(state, stack)| state.place = lines.place(&stack.0));
    RankState::find_lines(&mut ranks);
    jobs.into_iter().zip(ranks).collect()
}
