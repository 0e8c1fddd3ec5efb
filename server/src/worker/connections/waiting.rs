//! The connections that wait for replicas, for the log's sync, or for a shutdown.

use std::sync::atomic::Ordering::Relaxed;

use tutti_core::CommandError;
use tutti_core::resp::Reply;

use super::Connections;
use crate::batch::Recipient;
use crate::client::ClientId;
use crate::replication::Role;
use crate::replication::waits::{DEMOTED, Goal, NO_LOG};
use crate::rules::Rules;
use crate::worker::connection::{Connection, State};

impl Connections {
    /// Starts a connection's wait, once all its earlier commands have retired.
    pub(super) fn begin_wait(&mut self, recipient: Recipient) {
        if !self.look_at_wait(recipient, false) {
            self.touch_token(recipient.token).client.is_waiting.store(true, Relaxed);
            self.waiting.push(recipient);
        }
    }

    /// Answers those whose goal is reached, or whose time is up.
    pub(super) fn review_waits(&mut self, rules: &Rules) {
        for recipient in std::mem::take(&mut self.waiting) {
            let Some(State::Waiting(wait)) = self.touch(recipient).map(|it| &it.state) else {
                continue;
            };
            let (goal, deadline) = (wait.goal, wait.deadline);
            if rules.role == Role::Replica && goal != Goal::Shutdown {
                self.fail_wait(recipient, &DEMOTED);
                self.set_state(recipient, State::Finished);
            } else if matches!(goal, Goal::Synced { locally: true, .. }) && !rules.config.appendonly
            {
                self.fail_wait(recipient, &NO_LOG);
            } else if !self.look_at_wait(recipient, deadline.is_some_and(|it| it < self.now)) {
                self.waiting.push(recipient);
            }
        }
    }

    /// `CLIENT UNBLOCK`.
    pub fn end_wait(&mut self, id: ClientId, error: Option<CommandError>) {
        let Some(recipient) = self.find(id).filter(|it| self.waiting.contains(it)) else { return };
        self.waiting.retain(|other| *other != recipient);
        match error {
            None if self.look_at_wait(recipient, true) => {}
            None => self.waiting.push(recipient),
            Some(error) => self.fail_wait(recipient, &error),
        }
    }

    fn fail_wait(&mut self, recipient: Recipient, error: &CommandError) {
        let mut reply = Reply::default();
        reply.error(error);
        self.conclude_wait(recipient, &reply);
    }

    /// Returns whether the wait is over.
    fn look_at_wait(&mut self, recipient: Recipient, must_answer: bool) -> bool {
        let (server, mut reply) = (self.server, Reply::default());
        let Some(Connection { state: State::Waiting(wait), client, .. }) = self.touch(recipient)
        else {
            return true;
        };
        let is_over = wait.goal.answer(server, &client.last_write, must_answer, &mut reply);
        if is_over {
            self.conclude_wait(recipient, &reply);
        }
        is_over
    }

    fn conclude_wait(&mut self, recipient: Recipient, reply: &Reply) {
        self.touch_token(recipient.token).client.is_waiting.store(false, Relaxed);
        self.resume_with(recipient, &reply.rope);
    }
}
