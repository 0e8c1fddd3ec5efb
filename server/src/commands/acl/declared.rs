//! The `user` lines that `CONFIG REWRITE` has to write.

use std::collections::BTreeSet;

use tutti_core::acl::{User, Users};

use super::setup::vocabulary;
use crate::commands::Call;
use crate::config::DeclaredUsers;

impl DeclaredUsers for Call<'_> {
    fn corrections(&self, declared: &[&[Vec<u8>]]) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
        let (acl, config) = (&self.server.acl, &self.rules.config);
        let (users, vocabulary) = (acl.users(), vocabulary(config, &self.server.registry));
        // With an `aclfile`, the right number of lines is none.
        let line_of =
            |name: &[u8]| users.get(name).filter(|_| acl.file.is_none()).map(|it| it.line());
        let (mut seen, mut wrong) = (BTreeSet::new(), BTreeSet::new());
        for (name, rules) in declared.iter().filter_map(|words| words.split_first()) {
            let user = User::new(name, vocabulary.opens_channels)
                .with_rules(rules.iter().map(Vec::as_slice), &vocabulary);
            let is_right = user.is_ok_and(|user| Some(user.line()) == line_of(name));
            if !seen.insert(name.as_slice()) || !is_right {
                wrong.insert(name.as_slice());
            }
        }
        // A needless line for the default user would overrule later edits of `requirepass`.
        let implied = Users::new(&config.requirepass.0).default_user().line();
        let needs_line = |name: &&[u8]| line_of(name).is_some_and(|line| line != implied);
        let undeclared = users.iter().map(|it| it.name()).filter(|it| !seen.contains(it));
        wrong.extend(undeclared.filter(needs_line));
        wrong.into_iter().map(|name| (name.to_vec(), line_of(name))).collect()
    }
}
