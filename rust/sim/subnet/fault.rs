// SPDX-License-Identifier: GPL-2.0

//! Rules that drop, duplicate or delay the MADs that an HCA sends.
//!
//! A rule is an action and then any `key=value` pairs: `drop class=cm attr=req count=2`.

use core::fmt;
use core::str::FromStr;

use crate::ids::Lid;
use crate::mad::{class, Mad};

const CLASSES: [(&str, u8); 5] = [
    ("smp", class::SMP),
    ("smp-dr", class::SMP_DIRECTED),
    ("sa", class::SA),
    ("perf", class::PERF),
    ("cm", class::CM),
];

const ATTRIBUTES: [(&str, u8, u16); 11] = [
    ("req", class::CM, 0x10),
    ("mra", class::CM, 0x11),
    ("rej", class::CM, 0x12),
    ("rep", class::CM, 0x13),
    ("rtu", class::CM, 0x14),
    ("dreq", class::CM, 0x15),
    ("drep", class::CM, 0x16),
    ("sidr-req", class::CM, 0x17),
    ("sidr-rep", class::CM, 0x18),
    ("path", class::SA, 0x35),
    ("mcmember", class::SA, 0x38),
];

const MAX_DELAY_MS: u32 = 600_000;

/// What happens to a MAD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It never arrives.
    Drop,
    /// It arrives now, and again after so many milliseconds.
    Duplicate(u32),
    /// It arrives after so many milliseconds.
    Delay(u32),
}

impl Action {
    /// Its word in a rule.
    pub fn name(self) -> &'static str {
        match self {
            Self::Drop => "drop",
            Self::Duplicate(_) => "duplicate",
            Self::Delay(_) => "delay",
        }
    }
}

/// What is wrong with the text of a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadRule(pub &'static str);

/// One rule, and how far it has got.
#[derive(Clone, Debug)]
pub struct Rule {
    action: Action,
    class: Option<u8>,
    attribute: Option<u16>,
    method: Option<u8>,
    dlid: Option<u16>,
    skip: Option<u64>,
    count: Option<u64>,
    percent: Option<u8>,
    seed: Option<u64>,
    matches: u64,
    hits: u64,
}

impl Rule {
    /// What this rule does to the next MAD.
    pub fn apply(&mut self, dlid: Lid, mad: &Mad) -> Option<Action> {
        fn allows<T: PartialEq>(wanted: Option<T>, value: T) -> bool {
            wanted.is_none_or(|wanted| wanted == value)
        }

        if !(allows(self.class, mad.class())
            && allows(self.attribute, mad.attribute())
            && allows(self.method, mad.method())
            && allows(self.dlid, dlid.0))
        {
            return None;
        }
        self.matches += 1;
        let fires = self.matches > self.skip.unwrap_or(0)
            && self.count.is_none_or(|count| self.hits < count)
            && self.percent.is_none_or(|percent| self.roll() < percent);
        self.hits += u64::from(fires);
        fires.then_some(self.action)
    }

    /// A number below 100 that depends only on the seed and on how many MADs have matched.
    /// The mixing is SplitMix64's.
    fn roll(&self) -> u8 {
        let step = self.matches.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut x = step.wrapping_add(self.seed.unwrap_or(0));
        x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((x ^ (x >> 31)) as u32 % 100) as u8
    }
}

fn number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let value = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    value.ok()?.try_into().ok()
}

fn assign<T>(key: &mut Option<T>, value: Option<T>, hint: &'static str) -> Result<(), BadRule> {
    match key.replace(value.ok_or(BadRule(hint))?) {
        Some(_) => Err(BadRule("a key is given twice")),
        None => Ok(()),
    }
}

impl FromStr for Rule {
    type Err = BadRule;

    fn from_str(text: &str) -> Result<Self, BadRule> {
        let mut rule = Self {
            action: Action::Drop,
            class: None,
            attribute: None,
            method: None,
            dlid: None,
            skip: None,
            count: None,
            percent: None,
            seed: None,
            matches: 0,
            hits: 0,
        };
        let (mut ms, mut implied_class) = (None, None);
        let mut words = text.split_ascii_whitespace();
        let action = words.next().unwrap_or_default();
        for word in words {
            let (key, value) = word.split_once('=').unwrap_or_default();
            let is = |name: &str| name.eq_ignore_ascii_case(value);
            match key {
                "class" => {
                    let named = CLASSES.iter().find(|entry| is(entry.0));
                    let class = named.map(|entry| entry.1).or(number(value));
                    let hint = "class is smp, smp-dr, sa, perf, cm or an 8-bit number";
                    assign(&mut rule.class, class, hint)
                }
                "attr" => {
                    let named = ATTRIBUTES.iter().find(|entry| is(entry.0));
                    implied_class = named.map(|entry| entry.1);
                    let attribute = named.map(|entry| entry.2).or(number(value));
                    let hint = "attr is a CM message, path, mcmember or a 16-bit number";
                    assign(&mut rule.attribute, attribute, hint)
                }
                "method" => assign(&mut rule.method, number(value), "method is an 8-bit number"),
                "dlid" => assign(&mut rule.dlid, number(value), "dlid is a 16-bit number"),
                "skip" => assign(&mut rule.skip, number(value), "skip is a number"),
                "count" => assign(&mut rule.count, number(value), "count is a number"),
                "seed" => assign(&mut rule.seed, number(value), "seed is a number"),
                "percent" => {
                    let percent = number(value).filter(|&percent| percent <= 100);
                    assign(&mut rule.percent, percent, "percent is 0 to 100")
                }
                "ms" => {
                    let delay = number(value).filter(|&ms| ms <= MAX_DELAY_MS);
                    assign(&mut ms, delay, "ms is 0 to 600000")
                }
                _ => Err(BadRule(
                    "the keys are class=, attr=, method=, dlid=, skip=, count=, percent=, seed= and ms=",
                )),
            }?;
        }
        if implied_class.is_some_and(|class| *rule.class.get_or_insert(class) != class) {
            return Err(BadRule("that attr belongs to another class"));
        }
        rule.action = match (action, ms) {
            ("drop", None) => Action::Drop,
            ("drop", Some(_)) => return Err(BadRule("drop takes no ms=")),
            ("duplicate", ms) => Action::Duplicate(ms.unwrap_or(0)),
            ("delay", Some(ms)) => Action::Delay(ms),
            ("delay", None) => return Err(BadRule("delay needs ms=")),
            _ => return Err(BadRule("a rule starts with drop, duplicate or delay")),
        };
        Ok(rule)
    }
}

/// The rule as it could be written, and then `hits=`, the number of MADs that it has acted on.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.action.name())?;
        if let Action::Duplicate(ms) | Action::Delay(ms) = self.action {
            write!(f, " ms={ms}")?;
        }
        for (key, value, width) in [
            ("class", self.class.map(u16::from), 4),
            ("attr", self.attribute, 6),
            ("method", self.method.map(u16::from), 4),
        ] {
            if let Some(value) = value {
                write!(f, " {key}={value:#0width$x}")?;
            }
        }
        for (key, value) in [
            ("dlid", self.dlid.map(u64::from)),
            ("skip", self.skip),
            ("count", self.count),
            ("percent", self.percent.map(u64::from)),
            ("seed", self.seed),
            ("hits", Some(self.hits)),
        ] {
            if let Some(value) = value {
                write!(f, " {key}={value}")?;
            }
        }
        Ok(())
    }
}
