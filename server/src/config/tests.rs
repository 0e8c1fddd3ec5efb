//! The configuration as its users meet it: through files, arguments and `CONFIG`.

use std::ffi::OsString;
use std::fs;

use super::directive::{Access, Directive, Support};
use super::*;

fn from_args(args: &[&str]) -> Result<Config, String> {
    match Invocation::parse(args.iter().map(OsString::from)).map_err(|error| error.to_string())? {
        Invocation::Serve(config) => Ok(*config),
        other => panic!("expected settings, got {other:?}"),
    }
}

/// Loads the first of `files`. In them and in errors, `@` stands for their folder.
fn from_files(files: &[(&str, &str)], args: &[&str]) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let at = folder.path().to_str().unwrap();
    for (name, contents) in files {
        fs::write(folder.path().join(name), contents.replace('@', at)).unwrap();
    }
    let first = format!("{at}/{}", files[0].0);
    from_args(&[&[first.as_str()], args].concat()).map_err(|error| error.replace(at, "@"))
}

fn from_text(contents: &str) -> Result<Config, String> {
    from_files(&[("a.conf", contents)], &[])
}

fn from_bytes(contents: &[u8]) -> Result<Config, ConfigError> {
    let mut reader = reader::Reader::new();
    reader.read_lines(contents, "input")?;
    reader.finish()
}

/// The answer to `CONFIG GET`, as `name=value` texts.
fn get(config: &Config, patterns: &[&str]) -> Vec<String> {
    let patterns: Vec<_> = patterns.iter().map(|pattern| pattern.as_bytes()).collect();
    let found = config.get(&patterns).into_iter();
    found.map(|(name, value)| format!("{name}={}", value.escape_ascii())).collect()
}

fn set(pairs: &[(&str, &str)]) -> Result<Config, String> {
    let pairs: Vec<_> =
        pairs.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())).collect();
    Config::default().with(&pairs).map_err(|error| error.to_string())
}

#[test]
fn every_row_of_the_table_is_consistent() {
    let config = Config::declared();
    for (name, directive) in Directive::by_name() {
        assert_eq!(Directive::by_name().filter(|(other, _)| *other == name).count(), 1, "{name}");
        let is_honoured = directive.support == Support::Honoured;
        let is_statement = directive.access == Access::Statement;
        assert!(directive.field.is_some() || !is_honoured || is_statement, "{name}");

        let default = directive.syntax.normalize(directive.default.as_bytes()).expect(name);
        assert_eq!(directive.read(&config), default, "{name}");
        directive.check_promise(&config).expect(name);
    }
}

#[test]
fn no_value_panics_and_each_reads_back_as_one_that_is_accepted() {
    let limits =
        [i32::MIN.into(), i32::MAX.into(), u32::MAX.into(), i64::MAX.into(), u64::MAX.into()];
    let numbers = limits.into_iter().chain([0, 65535]).flat_map(|n: i128| [n - 1, n, n + 1]);
    let others = ["", " ", "\0", "é", "-", "%", "18446744073709551615gb", "0-1:0", "normal 1 1 1"];
    for value in numbers.map(|number| number.to_string()).chain(others.map(String::from)) {
        for directive in Directive::all() {
            let mut config = Config::declared();
            if directive.write(&mut config, value.as_bytes()).is_ok() {
                let shown = directive.read(&config);
                assert_eq!(directive.syntax.normalize(&shown), Ok(shown), "{}", directive.name());
            }
        }
    }
}

#[test]
fn defaults_are_safe() {
    let config = from_args(&[]).unwrap();
    assert_eq!(config, Config::default());
    assert!(config.protected_mode && !config.enable_debug_command.allows(true));
    assert_eq!((config.port, config.databases, config.file), (6379, 16, None));
}

#[test]
fn shards_follow_the_cpus_unless_given() {
    assert_eq!(Config::default().shards, thread::available_parallelism().unwrap().get());
    let pinned = from_args(&["--server_cpulist", "9,0-6:3,3,11-12"]).unwrap();
    assert_eq!(pinned.server_cpulist, [9, 0, 3, 6, 11, 12]);
    assert_eq!(get(&pinned, &["shards"]), ["shards=6"]);
    assert_eq!(from_args(&["--shards", "7", "--server-cpulist", "0"]).unwrap().shards, 7);
}

#[test]
fn glommio_needs_its_feature() {
    assert_eq!(from_args(&["--io-driver", "glommio"]).is_ok(), cfg!(feature = "glommio"));
}

#[test]
fn files_load_however_they_were_saved() {
    let expected = from_args(&["--port", "7000", "--logfile", "my log"]).unwrap();
    let forms: [&[u8]; 6] = [
        b"port 7000\nlogfile \"my log\"",
        b"\xef\xbb\xbf# it's\r\nport 7000\r\n\r\nlogfile 'my log'\r\n",
        b"# old\rport 7000\rlogfile my\" log\"\r",
        b"  # caf\xe9\n\tPORT\t\"7000\"  \nLogFile \"my\\x20log\"\n",
        b"port 1\nport 7000\n\xef\xbb\xbflogfile 'my log'\n",
        b"port 7000\r\r\nlogfile 'my log'\r\r\n",
    ];
    for form in forms {
        assert_eq!(from_bytes(form).unwrap(), expected, "{}", form.escape_ascii());
    }
}

#[test]
fn what_is_not_a_small_text_file_is_refused() {
    let utf16: Vec<_> = "\u{feff}port 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(from_bytes(&utf16).unwrap_err().to_string().contains("UTF-16"));
    assert_eq!(from_args(&["/dev/zero"]).unwrap_err(), "/dev/zero: it is larger than 16 MB");
}

#[test]
fn errors_name_the_line_and_keep_secrets() {
    let cases = [
        ("prot 1", "unknown directive 'prot'"),
        ("port", "port: a value is missing"),
        ("replicaof", "replicaof: expected a host and a port, or `no one`"),
        ("replicaof ''", "replicaof: expected a host and a port, or `no one`"),
        ("port 65536", "port: argument must be between 0 and 65535 inclusive"),
        ("port 1 # mine", "port: a comment must be on a line of its own"),
        ("bind ::1 # mine", "bind: a comment must be on a line of its own"),
        ("port = 1", "port: expected one value; put quotes around one that has spaces"),
        ("unixsocketperm 778", "unixsocketperm: argument must be an octal mode from 0 to 777"),
        (
            "server-cpulist 2-1",
            "server-cpulist: argument must list CPUs below 1024, such as 0,2,8-15:2",
        ),
        ("masterauth \"secret", "unbalanced quotes"),
        ("secret", "expected a directive, a space and a value"),
        ("requirepass=secret two", "expected a plain space after 'requirepass'"),
    ];
    for (line, problem) in cases {
        assert_eq!(
            from_text(&format!("# first\r\n\n{line}\n")).unwrap_err(),
            format!("@/a.conf:3: {problem}")
        );
    }
    assert!(!format!("{:?}", from_text("masterauth secret")).contains("115, 101, 99"));
}

#[test]
fn a_missing_feature_is_accepted_only_when_it_ends_up_off() {
    from_text("mptcp NO\nreplicaof no one").unwrap();
    let promises = ["cluster-slot-stats-enabled yes", "mptcp yes", "tls-key-file-pass secret"];
    for line in promises {
        let error = from_text(line).unwrap_err();
        assert!(error.starts_with("@/a.conf:1: ") && error.contains(": tutti "), "{error}");
    }
    from_files(&[("a.conf", "mptcp yes")], &["--mptcp", "no"]).unwrap();
}

#[test]
fn save_lines_replace_the_default_rules_and_add_up_until_an_empty_one() {
    let cases = [
        ("save 60 1\nsave 9 8", &[60, 9][..]),
        ("save 60 1\nsave ''\nsave 9 8", &[9]),
        ("save", &[]),
        ("save 60 1\nsave", &[60]),
        ("", &[3600, 300, 60]),
    ];
    for (text, seconds) in cases {
        let rules = from_text(text).unwrap().save;
        assert_eq!(rules.iter().map(|rule| rule.seconds).collect::<Vec<_>>(), seconds);
    }
}

#[test]
fn includes_are_read_in_place_and_in_order() {
    let main =
        "port 1\ndir @\ninclude *.inc\ninclude @/none-*\ninclude plain\ninclude plain\ntimeout 9";
    let files = [
        ("a.conf", main),
        ("2.inc", "port 3\ntimeout 3"),
        ("1.inc", "port 2\ndatabases 2"),
        (".hidden.inc", "nonsense"),
        ("plain", "maxclients 5"),
    ];
    let config = from_files(&files, &[]).unwrap();
    assert_eq!((config.port, config.databases, config.maxclients, config.timeout), (3, 2, 5, 9));
    assert_eq!(config.file, Some(config.dir.join("a.conf")));
}

#[test]
fn bad_includes_are_errors() {
    let with_b =
        |contents| from_files(&[("a.conf", "include @/b"), ("b", contents)], &[]).unwrap_err();
    assert_eq!(with_b("\nprot 1"), "@/b:2: unknown directive 'prot'");
    assert_eq!(with_b("include @/*.conf"), "@/b:1: cannot read @/a.conf: it includes itself");
    assert!(with_b("include @/c").starts_with("@/b:1: cannot read @/c: No such file"));

    let endless = from_files(&[("a.conf", &"include @/b\n".repeat(1000)), ("b", "")], &[]);
    assert_eq!(endless.unwrap_err(), "@/a.conf:1000: cannot read @/b: the limit is 1000 files");
}

#[test]
fn arguments_override_the_file() {
    let args = [
        "--port 2",
        "--bind",
        "127.0.0.1",
        "-::1",
        "--masterauth",
        "--x",
        "--dir",
        "data",
        "--save",
    ];
    let config = from_files(&[("a.conf", "port 1\ndir /srv")], &args).unwrap();
    assert_eq!(
        get(&config, &["port", "bind", "masterauth", "dir"]),
        ["port=2", "bind=127.0.0.1 -::1", "masterauth=--x", "dir=/srv/data"]
    );
}

#[test]
fn errors_name_the_argument() {
    let error = |args| from_args(args).unwrap_err();
    assert_eq!(error(&["--hz", "1", "--prot", "1"]), "argument 3: unknown directive 'prot'");
    assert_eq!(error(&["--port"]), "argument 1: port: a value is missing");
    assert_eq!(
        error(&["--requirepass=secret"]),
        "argument 1: expected a plain space after 'requirepass'"
    );
    assert_eq!(error(&["-p", "1"]), "argument 1: expected --directive; see --help");
}

#[test]
fn help_and_version_need_no_valid_settings() {
    let parse =
        |flag| Invocation::parse(["missing.conf", flag].into_iter().map(OsString::from)).unwrap();
    assert!(matches!((parse("-h"), parse("--help")), (Invocation::Help(_), Invocation::Help(_))));
    assert!(matches!(
        (parse("-v"), parse("--version")),
        (Invocation::Version(_), Invocation::Version(_))
    ));
}

#[test]
fn get_lists_each_name_once() {
    let config = Config::default();
    assert_eq!(get(&config, &["TIMEout", "timeout", "TIME*"]), ["TIMEout=0"]);
    assert_eq!(
        get(&config, &["hash-max-*-value"]),
        ["hash-max-listpack-value=64", "hash-max-ziplist-value=64"]
    );
    assert_eq!(get(&config, &["key-load-*", "include", "rename-*", "nothing"]), [""; 0]);
    assert_eq!(get(&config, &["key-load-delay"]), ["key-load-delay=0"]);
}

#[test]
fn values_read_back_in_their_plain_form() {
    let cases = [
        ("proto-max-bulk-len", "2MB", "2097152"),
        ("repl-backlog-size", "3k", "3000"),
        ("loglevel", "WARNING", "warning"),
        ("list-max-ziplist-size", "-5", "-5"),
        ("maxmemory-clients", "0%", "0"),
        ("shutdown-on-sigint", "now nosave", "nosave now"),
        ("latency-tracking-info-percentiles", "1.50  2", "1.5 2"),
        (
            "client-output-buffer-limit",
            "normal 1kb 2 3 replica 4 5 6",
            "normal 1024 2 3 slave 4 5 6 pubsub 33554432 8388608 60",
        ),
    ];
    for (name, given, shown) in cases {
        assert_eq!(get(&set(&[(name, given)]).unwrap(), &[name]), [format!("{name}={shown}")]);
    }
}

#[test]
fn set_fails_in_the_words_of_redis() {
    let cases = [
        ("DATABASES", "1", "can't set immutable config"),
        ("timeout", "1", "duplicate parameter"),
        ("tcp-keepalive", "01", "argument couldn't be parsed into an integer"),
        ("tcp-keepalive", "-1", "argument must be between 0 and 2147483647 inclusive"),
        ("protected-mode", "1", "argument must be 'yes' or 'no'"),
        ("maxmemory", "1.5gb", "argument must be a memory value"),
        ("appendfsync", "", "argument(s) must be one of the following: everysec, always, no"),
        (
            "cluster-slot-stats-enabled",
            "",
            "argument(s) must be one of the following: no, yes, cpu, net, mem",
        ),
        ("save", "0 1", "Invalid save parameters"),
        ("dbfilename", "../x", "dbfilename can't be a path, just a filename"),
        ("dir", "no-such-folder", "No such file or directory"),
        (
            "client-output-buffer-limit",
            "normal 1 1",
            "Wrong number of arguments in buffer limit configuration.",
        ),
        ("import-mode", "yes", "tutti has no import mode, so the only accepted value is \"no\""),
    ];
    for (name, value, reason) in cases {
        let expected =
            format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}");
        assert_eq!(set(&[("timeout", "5"), (name, value)]).unwrap_err(), expected);
    }
    assert_eq!(
        set(&[("timeout", "x"), ("a\r\nb", "1")]).unwrap_err(),
        "ERR Unknown option or number of arguments for CONFIG SET - 'a  b'"
    );
}

#[test]
fn an_immutable_directive_that_redis_lacks_may_be_set_to_what_it_is() {
    let shards = Config::default().shards.to_string();
    assert_eq!(set(&[("shards", &shards), ("io-driver", "auto")]), Ok(Config::default()));
    for pair in [("shards", "1000"), ("io-driver", "epoll"), ("databases", "16")] {
        assert!(set(&[pair]).unwrap_err().ends_with("can't set immutable config"));
    }
}

#[test]
fn only_the_names_of_files_are_protected() {
    let protected =
        Directive::all().map(Directive::name).filter(|name| is_protected(name.as_bytes()));
    assert_eq!(protected.collect::<Vec<_>>(), ["dir", "dbfilename"]);
}
