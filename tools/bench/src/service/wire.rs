//! A relay that counts the bytes of one TCP connection.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use veilsum_party::Address;

use crate::Outcome;

pub(super) struct Relay {
    pub(super) address: Address,
    counts: [Arc<AtomicU64>; 2],
}

impl Relay {
    pub(super) fn to(server: &Address) -> Outcome<Relay> {
        let (listener, counts) = (TcpListener::bind("127.0.0.1:0")?, <[Arc<AtomicU64>; 2]>::default());
        let (address, [sent, received]) = (listener.local_addr()?.to_string().parse()?, counts.clone());
        let server = TcpStream::connect((server.host(), server.port()))?;
        thread::spawn(move || -> io::Result<()> {
            let (client, _) = listener.accept()?;
            let (to_client, to_server) = (client.try_clone()?, server.try_clone()?);
            thread::spawn(move || copy(server, to_client, &received));
            copy(client, to_server, &sent)
        });
        Ok(Relay { address, counts })
    }

    /// The bytes to the server and from it, since the last call.
    pub(super) fn take(&self) -> [u64; 2] {
        self.counts.each_ref().map(|count| count.swap(0, Ordering::SeqCst))
    }
}

fn copy(mut from: TcpStream, mut to: TcpStream, count: &AtomicU64) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 1 << 16];
    while let len @ 1.. = from.read(&mut buffer)? {
        count.fetch_add(len as u64, Ordering::SeqCst);
        to.write_all(&buffer[..len])?;
    }
    Ok(())
}
