//! Abstract Unix sockets between processes of one user. They have no file and end with their process. See unix(7).

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use skein_pmi::is_same_user;

pub fn listen(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// The next caller. Those of other users are dropped.
pub fn accept(listener: &UnixListener) -> io::Result<UnixStream> {
    loop {
        let (socket, _) = listener.accept()?;
        if is_same_user(&socket) {
            return Ok(socket);
        }
    }
}

pub fn connect(name: &str) -> io::Result<UnixStream> {
    let address = SocketAddr::from_abstract_name(name)?;
    let socket = restarted(|| UnixStream::connect_addr(&address))?;
    if is_same_user(&socket) { Ok(socket) } else { Err(io::Error::other("it belongs to another user")) }
}

pub fn send_descriptor(socket: &UnixStream, descriptor: BorrowedFd) -> io::Result<()> {
    let (byte, descriptors) = ([IoSlice::new(&[0])], [descriptor.as_raw_fd()]);
    sendmsg::<()>(socket.as_raw_fd(), &byte, &[ControlMessage::ScmRights(&descriptors)], MsgFlags::MSG_NOSIGNAL, None)?;
    Ok(())
}

pub fn receive_descriptor(socket: &UnixStream) -> io::Result<OwnedFd> {
    restarted(|| {
        let (mut byte, mut control) = ([0], nix::cmsg_space!(RawFd));
        let mut data = [IoSliceMut::new(&mut byte)];
        let message = recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut control), MsgFlags::MSG_CMSG_CLOEXEC)?;
        // The kernel cuts the control data short if this process has no descriptor left.
        match message.cmsgs().map_err(|_| nix::Error::EMFILE)?.next() {
            // SAFETY: the kernel has just made the descriptor, and nothing else owns it.
            Some(ControlMessageOwned::ScmRights(descriptors)) => Ok(unsafe { OwnedFd::from_raw_fd(descriptors[0]) }),
            _ => Err(io::Error::other("the other process sent no descriptor")),
        }
    })
}

fn restarted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}
