//! Abstract Unix sockets between processes of one user. They keep messages whole, and never block.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::descriptor::Descriptor;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// A message is cut to this length. Only the text of a failure can be longer.
const LONGEST_MESSAGE: usize = 512;
const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(1));

pub(crate) struct Socket(Descriptor);

pub(crate) struct Message {
    pub bytes: Vec<u8>,
    /// It is missing too where the receiver has no descriptor to spare.
    pub descriptor: Option<Descriptor>,
}

fn address(name: u128) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(format!("vramkit-{name:032x}").as_bytes())?)
}

impl Socket {
    fn new() -> io::Result<Self> {
        let open = || net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None);
        Ok(Self(Descriptor::open(open)?))
    }

    pub fn listen(name: u128) -> io::Result<Self> {
        let socket = Self::new()?;
        net::bind(&socket, &address(name)?)?;
        net::listen(&socket, libc::SOMAXCONN)?;
        Ok(socket)
    }

    pub fn connect(name: u128) -> io::Result<Self> {
        let socket = Self::new()?;
        net::connect(&socket, &address(name)?)?;
        socket.of_this_user()
    }

    pub fn accept(&self) -> io::Result<Self> {
        Self(Descriptor::open(|| net::accept_with(self, FLAGS))?).of_this_user()
    }

    /// An abstract socket has no permissions, so both ends check.
    fn of_this_user(self) -> io::Result<Self> {
        if net::sockopt::socket_peercred(&self)?.uid != rustix::process::geteuid() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(self)
    }

    pub fn send(&self, bytes: &[u8], descriptor: Option<BorrowedFd>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            ancillary.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        let parts = [IoSlice::new(bytes)];
        retry_on_intr(|| net::sendmsg(self, &parts, &mut ancillary, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// Fails as `ConnectionReset` once the peer has hung up.
    pub fn receive(&self) -> io::Result<Message> {
        let mut bytes = vec![0; LONGEST_MESSAGE];
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let mut parts = [IoSliceMut::new(&mut bytes)];
        let (received, descriptor) = Descriptor::open_with(|| {
            let flags = RecvFlags::CMSG_CLOEXEC;
            let received = retry_on_intr(|| net::recvmsg(self, &mut parts, &mut ancillary, flags))?;
            let descriptor = ancillary.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
                _ => None,
            });
            io::Result::Ok((received.bytes, descriptor))
        })?;
        if received == 0 {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        bytes.truncate(received);
        Ok(Message { bytes, descriptor })
    }

    /// Tries `action` until it would not block, and sleeps until the socket is `ready` in between.
    pub fn patiently<T>(
        &self,
        ready: PollFlags,
        deadline: Option<Instant>,
        action: impl Fn(&Self) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match action(self) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let left = left.and_then(|left| left.try_into().ok());
            match poll(&mut [PollFd::new(self, ready)], left.as_ref()) {
                Ok(0) => return Err(io::ErrorKind::TimedOut.into()),
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
