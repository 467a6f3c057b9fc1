//! A file in the working folder: ranks write it together, and each reads back what another has written.

use skein_engine::base::errhandler::ErrhandlerCell;
use skein_engine::base::error::Class;
use skein_engine::base::info::Info;
use skein_engine::datatype::{Datatype, Predefined};
use skein_engine::io::{self, Access, Direction, File, Mode, NewView, Start};
use skein_engine::transport::Peer;

use crate::data::{self, Data, Shape};
use crate::page::{Finding, Page};
use crate::site::{Ring, Site};
use crate::watch::{self, OrEnd, Wait};

/// More would only try the file server's patience.
const RANKS_PER_NODE: usize = 2;

/// Each rank has so many runs, between those of the others. They straddle pages.
const RUNS: usize = 16;
const RUN: usize = 1000;

pub fn check(page: &mut Page, site: &Site) {
    page.check("file", "", || {
        let ring = site.world.split((site.node.rank < RANKS_PER_NODE).then_some(0));
        ring.as_ref().map_or(Finding::Absent, check_among)
    });
}

fn check_among(ring: &Ring) -> Finding {
    let name = format!("skein-selftest-{:016x}.tmp", Peer::me().global_name().0);
    watch::note(Wait::Partner, format_args!("writing and reading {name} with the other ranks"));
    let mode =
        Mode { read: true, write: true, create: true, exclusive: true, delete_on_close: true, ..Mode::default() };
    let hints = Info::from_iter([("romio_cb_write", "enable")]);
    let file = match File::open(&ring.comm, Ok((name.as_bytes(), mode, hints)), ErrhandlerCell::default()) {
        Err(error) if matches!(error.class(), Class::NoSuchFile | Class::Access | Class::ReadOnly) => {
            // Rank 0 may have made it where the others cannot see it.
            if ring.rank == 0 {
                _ = io::delete(name.as_bytes());
            }
            return Finding::Unavailable(format!("{}. Start in a folder that all hosts can write", error.message()));
        }
        opened => opened.or_end(),
    };
    let (etype, filetype) = (Datatype::predefined(Predefined::Byte), &data::strided(RUNS, RUN, ring.size * RUN));
    let view = |rank: usize| {
        let view = NewView { displacement: Some(rank * RUN), etype, filetype, datarep: "native" };
        file.set_view(Ok(view), Ok(Info::new())).or_end();
    };
    let (writer, len) = (&ring.previous, RUNS * RUN);
    let mut own = Data::new([ring.rank, 0], len, Shape::Whole);
    let mut room = Data::room_for([writer.rank, 0], len, Shape::Whole);
    view(ring.rank);
    file.access_all(Access { direction: Direction::Write, start: Start::At(0), buffer: Ok(own.buffer()) }).or_end();
    // Each is a barrier too.
    (0..2).for_each(|_| file.sync().or_end());
    view(writer.rank);
    file.access(Access { direction: Direction::Read, start: Start::At(0), buffer: Ok(room.buffer()) }).or_end();
    let size = file.size().or_end();
    file.close().or_end();
    match data::compare(&room.bytes, &Data::new([writer.rank, 0], len, Shape::Whole).bytes) {
        Err(how) => Finding::Wrong(format!("wrong data in the file from {}: {how}", writer.name)),
        Ok(()) if size != ring.size * len => {
            Finding::Wrong(format!("the file has {size} bytes, not {}", ring.size * len))
        }
        Ok(()) => Finding::Taken(format!("{size} bytes in {}", std::env::current_dir().unwrap_or_default().display())),
    }
}
