// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `Shared` has that the C library does not show. The rest is in `c_threads.c`.

use crate::pair::enter_node;
use ibaccord::{Accord, Addr, Bind, Cause, Connect, Endpoint, Event, Mesh, Meshing, Next, NoQp};
use ibaccord::{Resolve, Shared};
use std::os::fd::AsRawFd;
use std::{panic, thread, time::Duration};

const PATIENCE: Duration = Duration::from_secs(60);
const NOW: Option<Duration> = Some(Duration::ZERO);

fn rank(node: u8) -> (Shared<NoQp>, Endpoint, Addr) {
    enter_node(node);
    let first = 0x40_0000 + std::process::id() % 0x1000 * 0x100 + u32::from(node) * 0x40;
    let shared = Shared::new(Accord::open(NoQp::new(first..)).unwrap()).unwrap();
    let host = format!("192.0.2.{node}").parse().unwrap();
    let bound = (shared.lock().unwrap()).bind_with(Addr::any(0), &Bind::default(), node.into());
    let endpoint = bound.unwrap();
    (shared, endpoint, Addr::new(host, endpoint.port()))
}

fn await_readable(meshing: &Meshing) {
    let mut fd = libc::pollfd {
        fd: meshing.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: There is one entry.
    let ready = unsafe { libc::poll(&mut fd, 1, PATIENCE.as_millis() as i32) };
    assert_eq!(ready, 1);
}

pub fn a_wake_is_told_from_a_timeout() {
    let (shared, _, addr) = rank(1);
    shared.wake();
    assert!(shared.try_next().unwrap().is_none());
    assert!(matches!(shared.next(Some(PATIENCE)), Ok(Next::Woken)));
    let brief = Some(Duration::from_millis(10));
    assert!(matches!(shared.next(brief), Ok(Next::TimedOut)));

    let mut accord = shared.lock().unwrap();
    let route = accord.resolve_with(addr.host, &Resolve::default(), 7);
    assert_eq!(shared.wait(None).unwrap_err().errno(), Some(libc::EBUSY));
    drop(accord);
    let Ok(Some(Event::Resolved(path))) = shared.wait(Some(PATIENCE)) else {
        panic!("the route was not resolved");
    };
    assert_eq!((path.route, path.user_data), (route.unwrap(), 7));

    thread::scope(|scope| {
        let waiter = scope.spawn(|| shared.wait(Some(PATIENCE)).unwrap_err().errno());
        let failing = scope.spawn(|| {
            let _accord = shared.lock();
            panic::resume_unwind(Box::new(()));
        });
        assert!(failing.join().is_err());
        assert_eq!(waiter.join().unwrap(), Some(libc::ENOTRECOVERABLE));
    });
    shared.close().unwrap();
    assert_eq!(
        shared.wait(None).unwrap_err().errno(),
        Some(libc::ECANCELED)
    );
}

pub fn a_mesh_runs_in_slices_and_can_be_cancelled() {
    let ((one, first, a), (two, second, b)) = (rank(1), rank(2));
    let (ranks, options) = ([a, b], Mesh::default());

    let meshing = one.start_mesh(first, 0, &ranks, &options).unwrap();
    let twin = one.start_mesh(first, 0, &ranks, &options).err();
    assert_eq!(twin.unwrap().cause(), Some(Cause::BadValue));
    assert!(one.wait_mesh(&meshing, NOW, |_| ()).unwrap().is_none());
    one.cancel_mesh(&meshing).unwrap();
    let over = one.wait_mesh(&meshing, None, |_| ()).unwrap_err();
    assert_eq!(over.errno(), Some(libc::ECANCELED));
    assert!(one.try_next().unwrap().is_none());
    let again = one.lock().unwrap().connect(first, b, &Connect::default());
    let again = again.unwrap();
    assert!(!again.existing, "its connection is still there");
    one.lock().unwrap().close(again.conn).unwrap();
    assert!(matches!(
        one.wait(Some(PATIENCE)),
        Ok(Some(Event::Failed(_)))
    ));

    // One's mesh advances only in the turns of a thread that asks for events.
    let mut options = options;
    options.connect.key = 1;
    let ours = one.start_mesh(first, 0, &ranks, &options).unwrap();
    thread::scope(|scope| {
        let taker = scope.spawn(|| one.next(Some(PATIENCE)));
        let up = two.mesh(second, 1, &ranks, &options, |_| drop(two.lock().unwrap()));
        one.wake();
        assert!(matches!(taker.join().unwrap(), Ok(Next::Woken)));
        assert_eq!(up.unwrap()[0].as_ref().unwrap().user_data, 2);
    });
    let mut news = 0;
    let up = loop {
        await_readable(&ours);
        if let Some(up) = one.wait_mesh(&ours, NOW, |_| news += 1).unwrap() {
            break up;
        }
    };
    assert_eq!((up[1].as_ref().unwrap().user_data, news), (1, 1));
}
