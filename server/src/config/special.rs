//! The kinds of value that belong to one or two directives each.

use tutti_core::event::EventClass;

use super::syntax::{Bytes, Int, Invalid, Syntax, join, words};
use super::values::{Address, ClientsLimit, OutputLimit, OutputLimits, SaveRule, is_host};

pub const MAX_SHARDS: usize = 1024;

/// What `shards auto` parses to, until all directives are known.
pub const AUTO_SHARDS: usize = 0;

/// How many CPUs the kernel's affinity mask can name.
const MAX_CPUS: usize = rustix::thread::CpuSet::MAX_CPU;

const NATURAL: Int = Int(0, i64::MAX as i128);
const SIZE: Bytes = Bytes(0, i64::MAX as i128);

pub struct ShardCount;

impl Syntax for ShardCount {
    type Value = usize;

    fn parse(&self, text: &[u8]) -> Result<usize, Invalid> {
        if text.eq_ignore_ascii_case(b"auto") {
            return Ok(AUTO_SHARDS);
        }
        Ok(Int(1, MAX_SHARDS as i128).parse(text)? as usize)
    }

    fn show(&self, count: &usize) -> Vec<u8> {
        count.to_string().into()
    }

    fn describe(&self) -> String {
        format!("auto, 1 to {MAX_SHARDS}")
    }
}

/// CPU numbers and ranges with an optional step, as `taskset` takes them. A repeated CPU counts once.
pub struct CpuList;

impl Syntax for CpuList {
    type Value = Vec<usize>;

    fn parse(&self, text: &[u8]) -> Result<Vec<usize>, Invalid> {
        let mut cpus = Vec::new();
        for item in String::from_utf8_lossy(text).split_terminator(',') {
            let range = cpu_range(item).ok_or_else(|| {
                format!("argument must list CPUs below {MAX_CPUS}, such as 0,2,8-15:2")
            })?;
            cpus.extend(range);
        }
        let mut seen = [false; MAX_CPUS];
        cpus.retain(|&cpu| !std::mem::replace(&mut seen[cpu], true));
        Ok(cpus)
    }

    fn show(&self, cpus: &Vec<usize>) -> Vec<u8> {
        join(cpus, ",").into()
    }

    fn describe(&self) -> String {
        "CPUs, such as 0,2,8-15:2".into()
    }
}

fn cpu_range(item: &str) -> Option<impl Iterator<Item = usize>> {
    let (range, step) = item.split_once(':').unwrap_or((item, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let [first, last, step] = [first, last, step].map(|number| number.trim().parse::<usize>().ok());
    let (first, last, step) = (first?, last?, step?);
    (first <= last && last < MAX_CPUS && step > 0).then(|| (first..=last).step_by(step))
}

/// Addresses and host names to listen on. They are resolved when the sockets open.
pub struct Addresses;

impl Syntax for Addresses {
    type Value = Vec<String>;
    const MANY_WORDS: bool = true;

    fn parse(&self, text: &[u8]) -> Result<Vec<String>, Invalid> {
        let is_address = |word: &[u8]| {
            word.iter().all(|byte| byte.is_ascii_alphanumeric() || b".:-_*%".contains(byte))
        };
        if !words(text).all(is_address) {
            return Err(
                "argument must be addresses or host names, with only spaces between them".into()
            );
        }
        Ok(words(text).map(|word| String::from_utf8_lossy(word).into()).collect())
    }

    fn show(&self, addresses: &Vec<String>) -> Vec<u8> {
        addresses.join(" ").into()
    }

    fn describe(&self) -> String {
        "addresses or host names".into()
    }
}

/// Output limits for some classes of client. The other classes keep theirs.
pub struct BufferLimits;

impl Syntax for BufferLimits {
    type Value = OutputLimits;
    const MANY_WORDS: bool = true;

    fn parse(&self, text: &[u8]) -> Result<OutputLimits, Invalid> {
        self.amend(&OutputLimits::default(), text)
    }

    fn amend(&self, current: &OutputLimits, text: &[u8]) -> Result<OutputLimits, Invalid> {
        const BAD_COUNT: &str = "Wrong number of arguments in buffer limit configuration.";
        const BAD_CLASS: &str = "Invalid client class specified in buffer limit configuration.";
        const BAD_NUMBER: &str =
            "Error in hard, soft or soft_seconds setting in buffer limit configuration.";
        let words: Vec<_> = words(text).collect();
        let (groups, []) = words.as_chunks() else { return Err(BAD_COUNT.into()) };
        let mut limits = *current;
        for [class, hard, soft, seconds] in groups {
            let limit = match class.to_ascii_lowercase().as_slice() {
                b"normal" => &mut limits.normal,
                b"replica" | b"slave" => &mut limits.replica,
                b"pubsub" => &mut limits.pubsub,
                _ => return Err(BAD_CLASS.into()),
            };
            *limit = OutputLimit {
                hard_bytes: SIZE.parse(hard).or(Err(BAD_NUMBER))? as usize,
                soft_bytes: SIZE.parse(soft).or(Err(BAD_NUMBER))? as usize,
                soft_seconds: NATURAL.parse(seconds).or(Err(BAD_NUMBER))? as u64,
            };
        }
        Ok(limits)
    }

    fn show(&self, limits: &OutputLimits) -> Vec<u8> {
        let classes =
            [("normal", limits.normal), ("slave", limits.replica), ("pubsub", limits.pubsub)];
        let groups =
            classes.map(|(class, OutputLimit { hard_bytes, soft_bytes, soft_seconds })| {
                format!("{class} {hard_bytes} {soft_bytes} {soft_seconds}")
            });
        groups.join(" ").into()
    }

    fn describe(&self) -> String {
        "normal, replica or pubsub, then hard size, soft size, seconds".into()
    }
}

/// A letter for each class of keyspace event, and for each family of channels.
pub struct EventClasses;

impl EventClasses {
    /// In the order in which they read back.
    const LETTERS: &[(u8, EventClass)] = &[
        (b'g', EventClass::GENERIC),
        (b'$', EventClass::STRING),
        (b'l', EventClass::LIST),
        (b's', EventClass::SET),
        (b'h', EventClass::HASH),
        (b'z', EventClass::SORTED_SET),
        (b'x', EventClass::EXPIRED),
        (b'e', EventClass::EVICTED),
        (b't', EventClass::STREAM),
        (b'd', EventClass::MODULE),
        (b'a', EventClass::ARRAY),
        (b'n', EventClass::NEW),
        (b'o', EventClass::OVERWRITTEN),
        (b'c', EventClass::TYPE_CHANGED),
        (b'K', EventClass::BY_KEY),
        (b'E', EventClass::BY_EVENT),
        (b'm', EventClass::KEY_MISS),
        (b'S', EventClass::SUBKEYS_BY_KEY),
        (b'T', EventClass::SUBKEYS_BY_EVENT),
        (b'I', EventClass::BY_SUBKEY),
        (b'V', EventClass::SUBKEYS_BY_BOTH),
    ];
    /// The letters that `A` stands for.
    const ALL: &[u8] = b"g$lshzxetda";
    const EVERY_LETTER: &str = "Ag$lshzxeKEtmdnocaSTIV";
}

impl Syntax for EventClasses {
    type Value = EventClass;

    fn parse(&self, text: &[u8]) -> Result<EventClass, Invalid> {
        let class_of = |letter: &u8| match Self::LETTERS.iter().find(|(known, _)| known == letter) {
            Some(&(_, class)) => Ok(class),
            None if *letter == b'A' => self.parse(Self::ALL),
            None => {
                Err(format!("Invalid event class character. Use '{}'.", Self::EVERY_LETTER).into())
            }
        };
        text.iter().map(class_of).collect()
    }

    fn spell(&self, classes: &EventClass) -> Vec<u8> {
        let chosen = Self::LETTERS.iter().filter(|(_, class)| classes.contains(*class));
        chosen.map(|&(letter, _)| letter).collect()
    }

    fn show(&self, classes: &EventClass) -> Vec<u8> {
        let letters = self.spell(classes);
        let Some(rest) = letters.strip_prefix(Self::ALL) else { return letters };
        // Redis leaves these three out after an `A`, although it does not stand for them.
        b"A".iter().chain(rest.iter().filter(|letter| !b"noc".contains(letter))).copied().collect()
    }

    fn describe(&self) -> String {
        format!("letters of `{}`", Self::EVERY_LETTER)
    }
}

pub struct BytesOrPercent;

impl Syntax for BytesOrPercent {
    type Value = ClientsLimit;

    fn parse(&self, text: &[u8]) -> Result<ClientsLimit, Invalid> {
        match text.strip_suffix(b"%").map(|percent| NATURAL.parse(percent)) {
            Some(Ok(0)) => Ok(ClientsLimit::Bytes(0)),
            Some(Ok(percent @ ..=100)) => Ok(ClientsLimit::Percent(percent as usize)),
            Some(Ok(_)) => Err("percentage argument must be less or equal to 100".into()),
            _ => match SIZE.parse(text) {
                Ok(bytes) => Ok(ClientsLimit::Bytes(bytes as usize)),
                Err(_) => Err("argument must be a memory or percent value".into()),
            },
        }
    }

    fn show(&self, limit: &ClientsLimit) -> Vec<u8> {
        match limit {
            ClientsLimit::Bytes(bytes) => bytes.to_string().into(),
            ClientsLimit::Percent(percent) => format!("{percent}%").into(),
        }
    }

    fn describe(&self) -> String {
        "size or percentage".into()
    }
}

pub struct SaveRules;

impl Syntax for SaveRules {
    type Value = Vec<SaveRule>;
    const MANY_WORDS: bool = true;

    fn parse(&self, text: &[u8]) -> Result<Self::Value, Invalid> {
        let numbers: Vec<_> = words(text).map(|word| NATURAL.parse(word).ok()).collect();
        let rule = |pair: &[_]| match *pair {
            [Some(seconds @ 1..), Some(changes)] => {
                Ok(SaveRule { seconds: seconds as u64, changes: changes as u64 })
            }
            _ => Err("Invalid save parameters".into()),
        };
        numbers.chunks(2).map(rule).collect()
    }

    fn show(&self, rules: &Self::Value) -> Vec<u8> {
        join(rules.iter().flat_map(|rule| [rule.seconds, rule.changes]), " ").into()
    }

    fn describe(&self) -> String {
        "pairs of seconds and changes".into()
    }
}

pub struct Master;

impl Syntax for Master {
    type Value = Option<Address>;
    const MANY_WORDS: bool = true;

    fn parse(&self, text: &[u8]) -> Result<Self::Value, Invalid> {
        match String::from_utf8_lossy(text).split_ascii_whitespace().collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [no, one] if no.eq_ignore_ascii_case("no") && one.eq_ignore_ascii_case("one") => {
                Ok(None)
            }
            [host, port]
                if is_host(host)
                    && let Ok(port) = port.parse() =>
            {
                Ok(Some(Address { host: host.into(), port }))
            }
            _ => Err("argument must be a host and a port".into()),
        }
    }

    fn show(&self, master: &Self::Value) -> Vec<u8> {
        master
            .as_ref()
            .map(|Address { host, port }| format!("{host} {port}").into())
            .unwrap_or_default()
    }

    fn describe(&self) -> String {
        "host and port, or no one".into()
    }
}
