//! A web server for one user, on a machine that others share.
//!
//! Any user of the machine can connect to loopback, and any web page can make a browser do so. So
//! each path starts with a secret, and a request must name loopback as its host: a page whose own
//! name was rebound to loopback names itself. There is no cookie, which a browser would also send
//! to another user's port.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::time::Duration;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 100;
/// Beyond so many connections that have not yet shown the secret, the oldest is closed.
const MAX_UNPROVEN: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(60);
const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

pub struct Response<'a> {
    status: &'static str,
    media_type: &'static str,
    body: Cow<'a, [u8]>,
}

impl<'a> Response<'a> {
    pub fn of(media_type: &'static str, body: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { status: "200 OK", media_type, body: body.into() }
    }

    fn refusal(status: &'static str, text: &str) -> Self {
        Self { status, ..Self::of("text/plain; charset=utf-8", text.as_bytes().to_vec()) }
    }

    pub fn not_found() -> Self {
        Self::refusal("404 Not Found", "There is no such page.")
    }

    pub fn failure(text: &str) -> Self {
        Self::refusal("500 Internal Server Error", text)
    }

    fn send(&self, mut stream: &TcpStream, with_body: bool) -> io::Result<()> {
        // Without a referrer, Perfetto's site does not learn the secret.
        let head = format!(
            "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: close\r\n\
             Cache-Control: no-store\r\nReferrer-Policy: no-referrer\r\n\
             X-Content-Type-Options: nosniff\r\nX-Frame-Options: SAMEORIGIN\r\n\
             Cross-Origin-Resource-Policy: same-origin\r\n\r\n",
            self.status,
            self.media_type,
            self.body.len()
        );
        stream.write_all(head.as_bytes())?;
        stream.write_all(if with_body { &self.body } else { &[] })
    }
}

pub struct Server {
    listener: TcpListener,
    pub port: u16,
    secret: String,
}

/// Takes as long wherever the two differ.
fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && a.iter().zip(b).fold(0, |all, (a, b)| std::hint::black_box(all | (a ^ b))) == 0
}

/// Any port will do, since ssh may forward from another.
fn is_loopback(host: &[u8]) -> bool {
    let host = String::from_utf8_lossy(host).to_lowercase();
    let is_port = |port: &str| port.parse::<u16>().is_ok();
    let name = host.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(&host[..], |it| it.0);
    LOOPBACK_NAMES.contains(&name)
}

impl Server {
    /// With port 0, the system chooses one.
    pub fn bind(port: u16) -> io::Result<Self> {
        let (listener, mut random) = (TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, [0; 16]);
        File::open("/dev/urandom")?.read_exact(&mut random)?;
        let secret = format!("{:032x}", u128::from_le_bytes(random));
        Ok(Self { port: listener.local_addr()?.port(), listener, secret })
    }

    /// Not `localhost`, which may mean `::1`, where another user could listen on the same port.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.secret)
    }

    /// `answer` is given what follows the secret and its slash, without any query.
    pub fn serve<'a>(&self, answer: &(dyn Fn(&str) -> Response<'a> + Sync)) -> ! {
        std::thread::scope(|scope| {
            let mut unproven = VecDeque::<Weak<TcpStream>>::new();
            loop {
                let Ok((stream, _)) = self.listener.accept() else {
                    // Such as for want of descriptors, which others will give back.
                    std::thread::sleep(Duration::from_millis(50));
                    continue;
                };
                unproven.retain(|it| it.strong_count() > 0);
                if unproven.len() >= MAX_UNPROVEN {
                    let oldest = unproven.pop_front().and_then(|it| it.upgrade());
                    oldest.map(|it| it.shutdown(Shutdown::Read));
                }
                let stream = Arc::new(stream);
                unproven.push_back(Arc::downgrade(&stream));
                let _ = std::thread::Builder::new()
                    .spawn_scoped(scope, move || self.respond(&stream, answer));
            }
        })
    }

    fn respond<'a>(
        &self,
        mut stream: &TcpStream,
        answer: &dyn Fn(&str) -> Response<'a>,
    ) -> io::Result<()> {
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        let (mut head, mut length) = (vec![0; MAX_HEAD_BYTES], 0);
        loop {
            let count = stream.read(&mut head[length..])?;
            length += count;
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut request = httparse::Request::new(&mut headers);
            let response = match request.parse(&head[..length]) {
                Ok(httparse::Status::Complete(_)) => {
                    self.admit(&request).map_or_else(|it| it, answer)
                }
                Ok(httparse::Status::Partial) if count > 0 => continue,
                _ => Response::refusal("400 Bad Request", "That is no HTTP request."),
            };
            return response.send(stream, request.method != Some("HEAD"));
        }
    }

    fn admit<'r>(&self, request: &httparse::Request<'_, 'r>) -> Result<&'r str, Response<'static>> {
        let mut hosts = request.headers.iter().filter(|it| it.name.eq_ignore_ascii_case("host"));
        let has_host =
            hosts.next().is_some_and(|it| is_loopback(it.value)) && hosts.next().is_none();
        let path =
            request.path.and_then(|it| it.split('?').next()?.strip_prefix('/')?.split_once('/'));
        match path
            .filter(|(secret, _)| has_host && is_same(secret.as_bytes(), self.secret.as_bytes()))
        {
            Some((_, rest)) if matches!(request.method, Some("GET" | "HEAD")) => Ok(rest),
            Some(_) => Err(Response::refusal("405 Method Not Allowed", "Pages can only be read.")),
            None => Err(Response::refusal(
                "403 Forbidden",
                "Open the whole address that rexec view has printed.",
            )),
        }
    }
}
