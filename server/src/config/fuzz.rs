//! Random files, made of the table's directives and of what breaks parsers. Each loads or is refused with its
//! line, and `CONFIG REWRITE` can write down whatever one came to.

use std::{env, fs};

use fastrand::Rng;

use super::DeclaredUsers;
use super::directive::{Access, Directive};
use super::reader::Reader;

const FILES_PER_ROUND: usize = 1500;
/// How seldom the settings are rewritten, which is slow.
const FILES_PER_REWRITE: usize = 25;

const WORDS: &str = "0 1 2 -1 64 777 1023 65536 2147483647 2147483648 9223372036854775807 -9223372036854775808 \
    18446744073709551615 1k 8589934592gb 100% 99.9 1e308 nan yes no auto normal pubsub slave one nosave now KEA \
    * -::* ::1 0-1023:1023 1-0 0-9:0 0,0 a a/b .. \"\" ''";
const SCRAPS: &[&[u8]] = &[
    b"\"",
    b"'",
    b"\\",
    b"\"\\x00\"",
    b"\"\\n\"",
    b"\" \"",
    b"\"\\xff\"",
    b"'#'",
    b"#",
    b"\r",
    b"\t",
    b"\x0b",
    b"\xff",
    b"\xef\xbb\xbf",
    b"-",
    b",",
    b":",
    b"%",
];

struct NoUsers;

impl DeclaredUsers for NoUsers {
    fn corrections(&self, _: &[&[Vec<u8>]]) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
        Vec::new()
    }
}

fn line(directive: &Directive, rng: &mut Rng) -> Vec<u8> {
    let mut words: Vec<_> = directive.default.split_terminator(' ').collect();
    let pool: Vec<_> = WORDS.split(' ').collect();
    for _ in 0..rng.usize(1..3) {
        let at = rng.usize(..words.len().max(1));
        let replaced = at..words.len().min(at + usize::from(rng.u8(..8) > 0));
        words.splice(replaced, rng.choice(&pool).copied());
    }
    let mut line = format!("{} {}\n", directive.name(), words.join(" ")).into_bytes();
    while rng.u8(..3) == 0 {
        let at = rng.usize(directive.name().len()..line.len());
        line.splice(at..at, rng.choice(SCRAPS).unwrap().iter().copied());
    }
    line
}

#[test]
fn any_file_loads_or_is_refused_and_can_be_written_back() {
    let number = |name| env::var(name).map_or(1, |text| text.parse::<usize>().expect(name));
    let mut rng = Rng::with_seed(number("TUTTI_SEED") as u64);
    // That one would read the machine's files.
    let directives: Vec<_> = Directive::all().filter(|it| it.name() != "include").collect();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("redis.conf");
    let load = |text: &[u8]| {
        let mut reader = Reader::new();
        reader.read_lines(text, "input").and_then(|()| reader.finish())
    };
    for _ in 0..number("TUTTI_ROUNDS") * FILES_PER_ROUND / FILES_PER_REWRITE {
        let mut accepted = Vec::new();
        for _ in 0..FILES_PER_REWRITE {
            let text = line(rng.choice(&directives).unwrap(), &mut rng);
            match load(&text).map_err(|error| error.to_string()) {
                Ok(_) => accepted.extend(text),
                Err(error) => {
                    assert!(error.starts_with("input:") && !error.contains('\n'), "{error}")
                }
            }
        }
        let (mut config, shown) = (load(&accepted).unwrap(), accepted.escape_ascii());
        config.file = Some(path.clone());
        fs::write(&path, "").unwrap();
        config.rewrite(&NoUsers).unwrap_or_else(|error| panic!("{error}: {shown}"));
        let reloaded = load(&fs::read(&path).unwrap()).unwrap();
        let is_written = |it: &&&Directive| {
            it.access != Access::Statement && super::name_when_added(it.name().as_bytes()).is_some()
        };
        for directive in directives.iter().filter(is_written) {
            assert!(directive.spell(&reloaded) == directive.spell(&config), "{shown}");
        }
    }
}
