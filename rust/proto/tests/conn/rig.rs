// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A connection, its clock, and a cm that notes what it is told.

pub use accord_proto::{
    conn::{
        Answer, BadAnswer, Call, End, Event, Message, Refusal, Refuser, Rej, Request, Resolution,
        Rules, State, Verdict, Why,
    },
    Conn, Instant, Millis,
};
pub use Did::*;

use accord_proto::conn::{CmOps, SendFailed, Turn};

pub const DEADLINE: Instant = Instant(60_000);
pub const PATIENCE: Millis = Millis(500);
pub const WAIT: Call = Call {
    deadline: DEADLINE,
    wait: true,
};
pub const NO_WAIT: Call = Call {
    wait: false,
    ..WAIT
};
pub const REP: Message = Message::Rep {
    crossed: false,
    patience: PATIENCE,
};
pub const LARGER: Request = Request {
    outranks: true,
    echo: 0,
    patience: PATIENCE,
};
pub const SMALLER: Request = Request {
    outranks: false,
    ..LARGER
};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Did {
    ForgetPath,
    SendReq {
        echo: u64,
    },
    SendRep {
        crossed: bool,
    },
    SendRtu,
    SendRej,
    Disconnect,
    Verify,
    PrepareMra,
    Notify,
    Park,
    /// Noted only if there was an id to release.
    Release,
    ReleaseParked,
}

pub struct Recorder {
    pub resolution: Resolution,
    pub sends_fail: bool,
    /// Whether the port has no room for a request.
    pub is_full: bool,
    pub is_resting: bool,
    pub has_id: bool,
    pub has_parked: bool,
    did: Vec<Did>,
}

impl Recorder {
    fn note(&mut self, did: Did) {
        assert!(self.has_id, "{did:?} without an id");
        self.did.push(did);
    }

    fn send(&mut self, did: Did) -> Result<(), SendFailed> {
        self.note(did);
        (!self.sends_fail).then_some(()).ok_or(SendFailed)
    }
}

impl CmOps for Recorder {
    fn resolve(&mut self) -> Resolution {
        self.resolution
    }

    fn forget_path(&mut self) {
        self.note(ForgetPath);
    }

    fn send_req(&mut self, echo: u64) -> Result<Turn, SendFailed> {
        self.has_id = true;
        match self.is_full {
            true => Ok(Turn::Later),
            false => self.send(SendReq { echo }).map(|()| Turn::Now),
        }
    }

    fn pass_over_resting(&mut self) -> bool {
        self.is_resting
    }

    fn send_rep(&mut self, crossed: bool) -> Result<(), SendFailed> {
        self.send(SendRep { crossed })
    }

    fn send_rtu(&mut self) -> Result<(), SendFailed> {
        self.send(SendRtu)
    }

    fn send_rej(&mut self) {
        self.note(SendRej);
    }

    fn disconnect(&mut self) -> bool {
        let is_awaited = self.send(Disconnect).is_ok();
        self.has_id = false;
        is_awaited
    }

    fn watch(&mut self) {
        assert!(self.has_id, "nothing to watch");
    }

    fn verify(&mut self) {
        self.note(Verify);
    }

    fn prepare_mra(&mut self) {
        self.note(PrepareMra);
    }

    fn notify(&mut self) {
        self.note(Notify);
    }

    fn park(&mut self) {
        assert!(!self.has_parked, "a second id is parked");
        self.note(Park);
        (self.has_id, self.has_parked) = (false, true);
    }

    fn release(&mut self) {
        self.did
            .extend(std::mem::take(&mut self.has_id).then_some(Release));
    }

    fn release_parked(&mut self) {
        self.did
            .extend(std::mem::take(&mut self.has_parked).then_some(ReleaseParked));
    }
}

pub struct Rig {
    pub conn: Conn,
    pub cm: Recorder,
    pub now: Instant,
}

impl Rig {
    fn new(conn: Conn, has_id: bool) -> Self {
        let cm = Recorder {
            resolution: Resolution::Ready,
            sends_fail: false,
            is_full: false,
            is_resting: false,
            has_id,
            has_parked: false,
            did: Vec::new(),
        };
        Self {
            conn,
            cm,
            now: Instant(0),
        }
    }

    pub fn called(rules: Rules, call: Call) -> Self {
        Self::new(Conn::connect(Instant(0), rules, call, 0x5eed_0000), false)
    }

    /// A request that has come to a listener, and is not read yet.
    pub fn requested(rules: Rules) -> Self {
        Self::new(
            Conn::requested(Instant(0), rules, &SMALLER, DEADLINE, 0x5eed_0000),
            true,
        )
    }

    pub fn requesting(rules: Rules, call: Call) -> Self {
        let mut rig = Self::called(rules, call);
        rig.wait();
        rig.reply(Event::NeedQp, Answer::Offer);
        rig.did(&[SendReq { echo: 0 }]);
        rig
    }

    pub fn accepted(rules: Rules) -> Self {
        let mut rig = Self::requested(rules);
        rig.reply(Event::Request, Answer::Accept);
        rig.did(&[SendRep { crossed: false }]);
        rig
    }

    pub fn up(rules: Rules) -> Self {
        let mut rig = Self::requesting(rules, WAIT);
        rig.receive(REP);
        rig.reply(Event::Replied, Answer::Ready);
        rig.did(&[SendRtu]);
        rig.tells(&[Event::Up]);
        rig
    }

    /// Sleeps until the timeout, and returns how many milliseconds that took.
    pub fn wait(&mut self) -> u32 {
        let pause = self
            .now
            .until(self.conn.timeout().expect("no timer is set"));
        self.now = self.now.after(pause);
        self.conn.expire(self.now, &mut self.cm);
        pause.0
    }

    pub fn pass_deadline(&mut self) {
        self.now = self.conn.deadline();
        self.conn.expire(self.now, &mut self.cm);
    }

    pub fn receive(&mut self, message: Message) {
        self.conn.receive(self.now, message, &mut self.cm);
    }

    pub fn refused(&mut self, rej: Rej) {
        self.receive(Message::Rej(rej));
    }

    pub fn peer_compare(&mut self, request: Request) -> Verdict {
        let verdict = self.conn.peer_compare(self.now, &request, &mut self.cm);
        if verdict == Verdict::Adopt {
            assert!(!self.cm.has_id, "a request is adopted over a live id");
            self.cm.has_id = true;
        }
        verdict
    }

    pub fn answer(&mut self, exchange: u32, answer: Answer) -> Result<(), BadAnswer> {
        self.conn.answer(self.now, exchange, answer, &mut self.cm)
    }

    pub fn close(&mut self) {
        self.conn.close(&mut self.cm);
    }

    /// Reads `prompt`, and answers it.
    #[track_caller]
    pub fn reply(&mut self, prompt: Event, answer: Answer) {
        self.tells(&[prompt]);
        self.answer(self.conn.exchange(), answer).unwrap();
    }

    /// Asserts what the owner has been told since the last look.
    #[track_caller]
    pub fn did(&mut self, expected: &[Did]) {
        assert_eq!(std::mem::take(&mut self.cm.did), expected);
    }

    pub fn read(&mut self) -> Option<Event> {
        self.conn.event().inspect(|_| self.conn.consume_event())
    }

    /// Reads all events, and asserts what they are.
    #[track_caller]
    pub fn tells(&mut self, expected: &[Event]) {
        let events: Vec<_> = std::iter::from_fn(|| self.read()).take(4).collect();
        assert_eq!(events, expected);
    }

    /// Asserts that the only event is the last, and that nothing is left.
    #[track_caller]
    pub fn ends(&mut self, end: End) {
        self.tells(&[Event::End(end)]);
        assert!(self.conn.is_finished() && !self.conn.holds_pair());
        assert!(!self.cm.has_id && !self.cm.has_parked);
        assert_eq!(self.conn.timeout(), None);
    }
}
