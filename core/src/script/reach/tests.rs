use proptest::prelude::*;

use super::*;
use crate::command::{Arity, Command, Family};
use crate::commands::FAMILIES;
use crate::resp::OwnedRequest;

/// The keyspace's commands, and some that stand for the server's.
fn registry() -> Registry<Option<Run>> {
    const fn server(name: &'static str) -> Command<Option<Run>> {
        Command::new(name, Arity::AtLeast(1), None)
    }
    const SERVER: &[Command<Option<Run>>] = &[server("time"), server("select")];
    let mut registry = Registry::new(None);
    FAMILIES.iter().for_each(|family| registry.add(family));
    registry.add(&Family { group: "server", acl: &[], commands: SERVER });
    registry
}

/// `call` is the number of keys, and then `ARGV`.
fn is_proven(reach: &Reach, call: &[&str], registry: &Registry<Option<Run>>) -> bool {
    let key_count = call[0].parse().unwrap();
    let keys = std::iter::repeat_n(&"key", key_count);
    let request: OwnedRequest =
        ["EVAL", "", call[0]].iter().chain(keys).chain(&call[1..]).collect();
    reach.keeps_to_keys(&request.args(), key_count, registry, |run| run)
}

/// Each script with the calls above it.
fn cases() -> Vec<(Vec<&'static str>, String)> {
    let paragraphs = include_str!("cases.txt").split("\n\n").filter(|text| !text.starts_with("# "));
    let mut cases = Vec::new();
    for paragraph in paragraphs {
        let (calls, lines): (Vec<_>, Vec<_>) =
            paragraph.lines().partition(|line| line.starts_with('@'));
        match calls[..] {
            [call] if call.ends_with(" each") => {
                let call = call.trim_end_matches(" each");
                cases.extend(lines.iter().map(|line| (vec![call], line.to_string())));
            }
            _ => cases.push((calls, lines.join("\n"))),
        }
    }
    cases
}

#[test]
fn proves_what_the_cases_say() {
    let registry = registry();
    for (calls, source) in cases() {
        assert!(!calls.is_empty(), "no verdict for {source}");
        let script = Reach::of_script(source.as_bytes());
        for call in calls {
            let words: Vec<_> = call.split(' ').collect();
            let (verdict, function) = words[0].split_once(':').unwrap_or((words[0], ""));
            let function = (!function.is_empty())
                .then(|| Reach::of_function(source.as_bytes(), function.as_bytes()));
            let proven = is_proven(function.as_ref().unwrap_or(&script), &words[1..], &registry);
            assert_eq!(if proven { "@proven" } else { "@unproven" }, verdict, "{call}\n{source}");
        }
        // A verdict of "unproven" must not come from a slip in the case itself.
        assert!(
            syntax::parse(source.as_bytes()).is_some() != source.contains("--unparsed"),
            "{source}"
        );
    }
}

#[test]
fn comments_end_at_a_carriage_return() {
    let reach = Reach::of_script(b"-- harmless\rredis.call('get', 'other')");
    assert!(!is_proven(&reach, &["0"], &registry()));
}

#[test]
fn gives_up_on_deep_or_huge_sources() {
    let nestings = [
        ("(", ")"),
        ("{", "}"),
        ("not ", ""),
        ("type(", ")"),
        ("function() return ", " end"),
        ("(", "):a():a():a():a():a():a()"),
    ];
    for (opening, closing) in nestings {
        let nested =
            |depth: usize| format!("return {}1{}", opening.repeat(depth), closing.repeat(depth));
        let understood = |depth: &usize| Reach::of_script(nested(*depth).as_bytes()).0.is_some();
        assert!((10..100).contains(&(1..).take_while(understood).count()), "{opening}");
        assert!(!understood(&2000), "{opening}");
    }
    for (piece, count) in [(".a", 20_000), ("()", 20_000), (" + 1", 100_000)] {
        assert!(
            Reach::of_script(format!("return type{}", piece.repeat(count)).as_bytes()).0.is_none()
        );
    }
}

proptest! {
    /// Whatever a script has around it, a call that names its own key is noticed.
    #[test]
    fn no_damage_hides_a_stray_call(case: prop::sample::Index, cut: [prop::sample::Index; 2]) {
        let mut source = case.get(&cases()).1.clone().into_bytes();
        let [from, to] = cut.map(|cut| cut.index(source.len()));
        source.drain(from.min(to)..from.max(to));
        let source = [b"redis.call('get', 'other');", &source[..]].concat();
        let calls = Reach::of_script(&source).0;
        let other = site::Operand::Literal((*b"other").into());
        let is_noticed = |calls: Calls| calls.fixed.iter().any(|site| site.operands.contains(&other));
        prop_assert!(calls.is_none_or(is_noticed));
    }
}
