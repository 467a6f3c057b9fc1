//! Persistent sends and receives (MPI 4.1 §3.9).

use std::sync::Arc;

use super::transfer::{pattern, start_with_nobody};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::datatype::{Buffer, HeldBuffer};
use crate::object::{Comm, Route, Space};
use crate::progress::{self, Extension, Mode, Owner, Pattern, Request, Source, Status};

struct Sending {
    buffer: HeldBuffer,
    route: Option<Route>,
    tag: i32,
    mode: Mode,
}

struct Receiving {
    buffer: HeldBuffer,
    pattern: Option<Pattern>,
}

impl Extension for Sending {
    fn needs_query(&self) -> bool {
        false
    }

    fn start(&self, request: Request) -> Result {
        match self.route {
            Some(route) => progress::send_in(request, route, self.tag, self.buffer.get(), self.mode),
            None => start_with_nobody(request, Status::EMPTY),
        }
    }
}

impl Extension for Receiving {
    fn needs_query(&self) -> bool {
        false
    }

    fn start(&self, request: Request) -> Result {
        let Some(pattern) = self.pattern else { return start_with_nobody(request, Status::FROM_NULL) };
        progress::receive_in(request, pattern, self.buffer.get());
        Ok(())
    }
}

/// `MPI_Send_init`, `MPI_Rsend_init` and `MPI_Ssend_init`
pub fn send_init(buffer: Buffer, dest: Option<usize>, tag: i32, comm: &Ref<Comm>, mode: Mode) -> Result<Request> {
    let route = dest.map(|dest| comm.team.route(Space::User, dest));
    Request::persistent(Owner::Comm(comm.clone()), Arc::new(Sending { buffer: buffer.hold(), route, tag, mode }))
}

/// `MPI_Recv_init`
pub fn recv_init(buffer: Buffer, source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> Result<Request> {
    let receiving = Receiving { buffer: buffer.hold(), pattern: pattern(source, tag, comm) };
    Request::persistent(Owner::Comm(comm.clone()), Arc::new(receiving))
}
