//! The loopback HTTP server under every fake.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, JoinHandle};

use super::{Exchange, Reply, Request};

/// Answers on threads of its own, so blocking and async tests can both use it. Requests are handled
/// one at a time. Dropping it closes the port, and panics if the handler did.
pub struct Server<S = ()> {
    shared: Arc<Shared<S>>,
    address: SocketAddr,
    listening: Option<JoinHandle<()>>,
}

type Handler<S> = Box<dyn FnMut(&mut S, &Request) -> Reply + Send>;

struct Shared<S> {
    url: String,
    handler: Mutex<Handler<S>>,
    state: Mutex<S>,
    exchanges: Mutex<Vec<Exchange>>,
    stopping: AtomicBool,
}

impl Server {
    /// A server with no state but what `answer` holds.
    pub fn answering(mut answer: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        Self::start((), move |(), request| answer(request))
    }
}

impl<S: Send + 'static> Server<S> {
    pub fn start(
        state: S,
        handler: impl FnMut(&mut S, &Request) -> Reply + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let address = listener.local_addr().expect("a bound port");
        let shared = Arc::new(Shared {
            url: format!("http://{address}"),
            handler: Mutex::new(Box::new(handler)),
            state: Mutex::new(state),
            exchanges: Mutex::default(),
            stopping: AtomicBool::new(false),
        });
        let listening = thread::spawn({
            let shared = Arc::clone(&shared);
            move || shared.listen(&listener)
        });
        Self { shared, address, listening: Some(listening) }
    }

    /// Such as `http://127.0.0.1:4000`, with no final slash.
    pub fn url(&self) -> &str {
        &self.shared.url
    }

    /// Locks the fake's state. No request is answered meanwhile.
    pub fn state(&self) -> MutexGuard<'_, S> {
        lock(&self.shared.state)
    }

    /// Every exchange so far. Each is recorded before its reply is sent.
    pub fn exchanges(&self) -> Vec<Exchange> {
        lock(&self.shared.exchanges).clone()
    }

    /// Removes and returns the exchanges so far.
    pub fn take_exchanges(&self) -> Vec<Exchange> {
        std::mem::take(&mut lock(&self.shared.exchanges))
    }

    pub fn requests(&self) -> Vec<Request> {
        lock(&self.shared.exchanges).iter().map(|exchange| exchange.request.clone()).collect()
    }
}

impl<S> Drop for Server<S> {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::SeqCst);
        // Only a connection wakes `accept`.
        if let (Ok(_), Some(listening)) = (TcpStream::connect(self.address), self.listening.take())
        {
            let _ = listening.join();
        }
        // To a client, a handler's panic looks like a lost reply, which it would get over.
        assert!(thread::panicking() || !self.shared.handler.is_poisoned(), "the fake panicked");
    }
}

impl<S: Send> Shared<S> {
    fn listen(&self, listener: &TcpListener) {
        thread::scope(|scope| {
            let mut open: Vec<Weak<TcpStream>> = Vec::new();
            let incoming =
                listener.incoming().take_while(|_| !self.stopping.load(Ordering::SeqCst));
            for stream in incoming.flatten().map(Arc::new) {
                open.retain(|stream| stream.strong_count() > 0);
                open.push(Arc::downgrade(&stream));
                scope.spawn(move || self.converse(&stream));
            }
            for stream in open.iter().filter_map(Weak::upgrade) {
                let _ = stream.shutdown(Shutdown::Both);
            }
        });
    }

    fn converse(&self, mut stream: &TcpStream) {
        let _ = stream.set_nodelay(true);
        let mut reader = BufReader::new(stream);
        while let Some(request) = read(&mut reader, &self.url) {
            let asked_to_close = request.header("connection") == Some("close");
            let reply = self.answer(request);
            if stream.write_all(&reply.to_wire()).is_err()
                || reply.cut_at.is_some()
                || asked_to_close
            {
                return;
            }
        }
    }

    fn answer(&self, request: Request) -> Reply {
        let mut handler = lock(&self.handler);
        let reply = handler(&mut lock(&self.state), &request);
        lock(&self.exchanges).push(Exchange { request, reply: reply.clone() });
        reply
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// None once the client has gone, or if it speaks anything but HTTP/1 with a known length.
fn read(reader: &mut impl BufRead, origin: &str) -> Option<Request> {
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let first = lines.next()?;
    let (method, target) = first.rsplit_once(" HTTP/1.")?.0.split_once(' ')?;
    let headers: BTreeMap<_, _> = lines
        .map_while(|line| {
            line.split_once(':').map(|(k, v)| (k.to_lowercase(), v.trim().to_owned()))
        })
        .collect();
    let length = headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?;
    let mut body = Vec::new();
    reader.take(length).read_to_end(&mut body).ok().filter(|&read| read as u64 == length)?;
    let request = Request::new(method, target, String::from_utf8_lossy(&body).into_owned());
    Some(Request { origin: origin.to_owned(), headers, ..request })
}
