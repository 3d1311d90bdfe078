//! A local socket to which a compiler and its child processes connect.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

/// An abstract socket, which leaves nothing behind however this process ends.
pub(super) struct Listener {
    pub name: String,
    address: SocketAddr,
    socket: UnixListener,
}

impl Listener {
    pub fn bind() -> io::Result<Self> {
        let name = format!("regcert-{:016x}", RandomState::new().hash_one(std::process::id()));
        let address = SocketAddr::from_abstract_name(&name)?;
        Ok(Self { name, socket: UnixListener::bind_addr(&address)?, address })
    }

    /// Returns a function that ends [`Self::accept_all`] after the connections made so far.
    pub fn make_stopper(&self) -> impl FnOnce() + use<> {
        let address = self.address.clone();
        move || _ = UnixStream::connect_addr(&address)
    }

    /// Calls `handle` with each connection by this user and its process ID, until this process
    /// itself connects. It then closes the socket, so that no later client waits for a reply.
    pub fn accept_all(self, mut handle: impl FnMut(UnixStream, u32)) -> io::Result<()> {
        loop {
            let (stream, _) = self.socket.accept()?;
            let peer = get_credentials(&stream)?;
            if peer.pid as u32 == std::process::id() {
                return Ok(());
            }
            // SAFETY: `geteuid` has no preconditions.
            if peer.uid == unsafe { libc::geteuid() } {
                handle(stream, peer.pid as u32);
            }
        }
    }
}

fn get_credentials(stream: &UnixStream) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let (socket, to) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `to` points to `size` writable bytes, of the type that the option has.
    match unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, to, &mut size) } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}
