//! The exporter's side: the blocks on offer, and the thread that serves them.
//!
//! The thread never waits for a peer, so one that stalls delays no other. Nor does it ever hang up
//! on one, whose imports may be in use.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use vramkit_core::Result;

use crate::descriptor::{Descriptor, lock};
use crate::socket::Socket;
use crate::ticket::{Ticket, random};
use crate::wire::{Layout, Reply, Request};

/// How long the thread rests when the system is short of descriptors or memory.
const PAUSE: Duration = Duration::from_millis(10);

/// Opens the page with an index, and gives its size. It owns whatever keeps the block.
pub(crate) type ExportPage = dyn Fn(u64) -> Result<(OwnedFd, u64)> + Send + Sync;

/// A block, which stays as it is while this lives.
struct Offer {
    secret: u128,
    layout: Layout,
    export_page: Box<ExportPage>,
    ends_when_opened: AtomicBool,
}

pub(crate) struct Server {
    name: u128,
    /// The offers that tickets still open, by secret. None is dropped under this lock.
    offers: Mutex<HashMap<u128, Arc<Offer>>>,
}

struct Peer {
    socket: Socket,
    leases: HashMap<u64, Arc<Offer>>,
}

impl Server {
    /// The server of this process. The first call starts it, and it runs until the process ends.
    pub fn get() -> io::Result<Arc<Self>> {
        static RUNNING: Mutex<Option<Arc<Server>>> = Mutex::new(None);
        let mut running = lock(&RUNNING);
        if let Some(server) = &*running {
            return Ok(server.clone());
        }
        let server = Arc::new(Self { name: random()?, offers: Mutex::default() });
        let (listener, own) = (Socket::listen(server.name)?, server.clone());
        thread::Builder::new().name("vramkit-share".into()).spawn(move || own.run(&listener))?;
        Ok(running.insert(server).clone())
    }

    pub fn offer(&self, layout: Layout, export_page: Box<ExportPage>) -> io::Result<Ticket> {
        let secret = random()?;
        let offer = Offer { secret, layout, export_page, ends_when_opened: false.into() };
        lock(&self.offers).insert(secret, Arc::new(offer));
        Ok(Ticket { server: self.name, secret })
    }

    pub fn withdraw(&self, secret: u128) {
        let offer = lock(&self.offers).remove(&secret);
        drop(offer);
    }

    pub fn withdraw_when_opened(&self, secret: u128) {
        if let Some(offer) = lock(&self.offers).get(&secret) {
            offer.ends_when_opened.store(true, Relaxed);
        }
    }

    pub fn offers(&self, secret: u128) -> bool {
        lock(&self.offers).contains_key(&secret)
    }

    fn run(&self, listener: &Socket) {
        let mut peers: Vec<Peer> = Vec::new();
        loop {
            let sockets = [listener].into_iter().chain(peers.iter().map(|peer| &peer.socket));
            let mut polled = Vec::from_iter(sockets.map(|one| PollFd::new(one, PollFlags::IN)));
            if poll(&mut polled, None).is_err() {
                thread::sleep(PAUSE);
            }
            let ready = Vec::from_iter(polled.iter().map(|one| !one.revents().is_empty()));
            let mut has_spoken = ready[1..].iter();
            peers.retain_mut(|peer| has_spoken.next() != Some(&true) || self.serve(peer));
            if ready[0] {
                match listener.accept() {
                    Ok(socket) => peers.push(Peer { socket, leases: HashMap::new() }),
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                    Err(_) => thread::sleep(PAUSE),
                }
            }
        }
    }

    /// Answers one request, and says whether the peer is still there.
    fn serve(&self, peer: &mut Peer) -> bool {
        let message = match peer.socket.receive() {
            Ok(message) => message,
            Err(error) => return error.kind() != ErrorKind::ConnectionReset,
        };
        if let Some((lease, request)) = Request::decode(&message.bytes)
            && let Some((reply, page)) = self.answer(&mut peer.leases, lease, request)
            && let Err(error) =
                peer.socket.send(&reply.encode(lease), page.as_ref().map(AsFd::as_fd))
        {
            // If this is lost too, the importer stops waiting in time.
            let _ = peer.socket.send(&Reply::Failed(error.to_string()).encode(lease), None);
        }
        true
    }

    fn answer(
        &self,
        leases: &mut HashMap<u64, Arc<Offer>>,
        lease: u64,
        request: Request,
    ) -> Option<(Reply, Option<Descriptor>)> {
        let reply = match request {
            Request::Begin(secret) => {
                let offer = lock(&self.offers).get(&secret).cloned();
                offer.map_or(Reply::Withdrawn, |offer| {
                    Reply::Layout(leases.entry(lease).or_insert(offer).layout)
                })
            }
            Request::Page(index) => {
                let export_page = &leases.get(&lease)?.export_page;
                let open = || export_page(index).map(|(page, bytes)| (bytes, Some(page)));
                match Descriptor::open_with(open) {
                    Ok((bytes, page)) => return Some((Reply::Page(bytes), page)),
                    Err(error) => Reply::Failed(error.to_string()),
                }
            }
            Request::Opened => {
                let offer = leases.get(&lease)?;
                if offer.ends_when_opened.load(Relaxed) {
                    self.withdraw(offer.secret);
                }
                Reply::Done
            }
            Request::End => {
                leases.remove(&lease);
                return None;
            }
        };
        Some((reply, None))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::AsRawFd;
    use std::sync::mpsc;

    use super::*;
    use crate::descriptor::check_process;
    use crate::lease::Lease;

    #[test]
    fn a_fork_while_a_page_is_being_opened_inherits_no_page() {
        check_process().unwrap();
        let (sender, opened) = mpsc::channel();
        let page = Box::new(move |_| {
            let page = OwnedFd::from(File::open("/dev/null").unwrap());
            sender.send(page.as_raw_fd()).unwrap();
            thread::sleep(Duration::from_millis(50));
            Ok((page, 7))
        });
        let ticket = Server::get().unwrap().offer(Layout::default(), page).unwrap();
        let (lease, _) = Lease::begin(ticket, Duration::from_secs(60)).unwrap();
        let importer = thread::spawn(move || lease.page(0).unwrap().1);
        let (page, mut status) = (opened.recv().unwrap(), -1);
        // SAFETY: the child only asks about a descriptor and exits, and the pointer is valid.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(i32::from(libc::fcntl(page, libc::F_GETFD) != -1)),
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        assert_eq!((status, importer.join().unwrap()), (0, 7));
    }

    #[test]
    fn peers_that_stall_or_talk_nonsense_delay_no_other() {
        let page = Box::new(|_| Ok((File::open("/dev/null").unwrap().into(), 7)));
        let ticket = Server::get().unwrap().offer(Layout::default(), page).unwrap();
        let [_silent, confused, deaf] = [(); 3].map(|()| Socket::connect(ticket.server).unwrap());
        for nonsense in [&b"?"[..], &[0xff; 1000], &Request::Page(0).encode(0)] {
            confused.send(nonsense, None).unwrap();
        }
        // These are more replies than a socket has room for.
        for lease in 0..5000 {
            let request = Request::Begin(ticket.secret).encode(lease);
            deaf.patiently(PollFlags::OUT, None, |socket| socket.send(&request, None)).unwrap();
        }
        let (lease, _) = Lease::begin(ticket, Duration::from_secs(60)).unwrap();
        assert_eq!(lease.page(0).unwrap().1, 7);
    }
}
