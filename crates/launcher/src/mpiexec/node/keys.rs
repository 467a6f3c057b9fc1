//! An agent's memory of the values of keys, so that the server is asked once for each host and not once for each rank.
//!
//! PMI-1 promises a new value only after a barrier, so all is forgotten at each. A key that was not found is not
//! remembered. Requests and replies stay bytes: the same request names the same job and key.

use std::collections::HashMap;

const GET: &[u8] = b"cmd=get kvsname=";
const RESULT: &[u8] = b"cmd=get_result ";
const FOUND: &[u8] = b"cmd=get_result rc=0 ";
const BARRIER: &[u8] = b"cmd=barrier_out ";

#[derive(Default)]
pub struct Keys {
    /// By request.
    replies: HashMap<Vec<u8>, Vec<u8>>,
    /// By request that is on its way: the other connections that have made it since.
    followers: HashMap<Vec<u8>, Vec<usize>>,
    /// By connection: such a request that it was the first to make.
    asked: HashMap<usize, Vec<u8>>,
    /// By connection: no fewer than the replies that the server owes it. Until that is zero, all its requests go there.
    owed: HashMap<usize, usize>,
}

/// What the node is to do for a connection.
#[derive(Debug, PartialEq)]
pub enum Step {
    Forward(usize, Vec<u8>),
    Reply(usize, Vec<u8>),
}

impl Keys {
    /// Takes bytes that have come from a rank.
    pub fn on_request(&mut self, connection: usize, bytes: Vec<u8>) -> Option<Step> {
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').count();
        let owed = self.owed.entry(connection).or_default();
        if *owed == 0 && lines == 1 && bytes.starts_with(GET) && bytes.ends_with(b"\n") {
            if let Some(reply) = self.replies.get(&bytes) {
                return Some(Step::Reply(connection, reply.clone()));
            }
            if let Some(followers) = self.followers.get_mut(&bytes) {
                followers.push(connection);
                return None;
            }
            self.followers.insert(bytes.clone(), Vec::new());
            self.asked.insert(connection, bytes.clone());
        }
        *owed += lines;
        Some(Step::Forward(connection, bytes))
    }

    /// Takes note of the server's reply to a connection, which may have closed meanwhile.
    pub fn on_reply(&mut self, connection: usize, reply: &[u8]) -> Vec<Step> {
        self.owed.entry(connection).and_modify(|owed| *owed = owed.saturating_sub(1));
        if reply.starts_with(BARRIER) {
            self.replies.clear();
        }
        if !reply.starts_with(FOUND) {
            return if reply.starts_with(RESULT) { self.give_up(connection) } else { Vec::new() };
        }
        let Some(request) = self.asked.remove(&connection) else { return Vec::new() };
        let followers = self.followers.remove(&request).unwrap_or_default();
        self.replies.insert(request, reply.into());
        followers.into_iter().map(|follower| Step::Reply(follower, reply.into())).collect()
    }

    /// A connection gets no value. Those that asked later may, so each asks for itself.
    pub fn give_up(&mut self, connection: usize) -> Vec<Step> {
        let Some(request) = self.asked.remove(&connection) else { return Vec::new() };
        let followers = self.followers.remove(&request).unwrap_or_default();
        followers.iter().for_each(|follower| *self.owed.entry(*follower).or_default() += 1);
        followers.into_iter().map(|follower| Step::Forward(follower, request.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: &[u8] = b"cmd=get kvsname=a key=b\n";
    const VALUE: &[u8] = b"cmd=get_result rc=0 value=c\n";

    fn forwards(keys: &mut Keys, connection: usize, bytes: &[u8]) -> bool {
        keys.on_request(connection, bytes.into()) == Some(Step::Forward(connection, bytes.into()))
    }

    #[test]
    fn the_server_is_asked_once_between_barriers_however_many_ranks_ask() {
        for ranks in [32, 64, 128] {
            let mut keys = Keys::default();
            for _ in 0..2 {
                assert_eq!((0..ranks).filter(|&rank| forwards(&mut keys, rank, REQUEST)).count(), 1);
                assert!(keys.on_reply(0, VALUE).into_iter().eq((1..ranks).map(|rank| Step::Reply(rank, VALUE.into()))));
                assert_eq!(keys.on_request(5, REQUEST.into()), Some(Step::Reply(5, VALUE.into())));
                assert_eq!(keys.on_reply(3, b"cmd=barrier_out rc=0\n"), []);
            }
        }
    }

    #[test]
    fn a_missing_key_is_asked_for_by_each() {
        let mut keys = Keys::default();
        assert!(forwards(&mut keys, 0, REQUEST) && !forwards(&mut keys, 1, REQUEST));
        assert_eq!(keys.on_reply(0, b"cmd=get_result rc=1 msg=not_found\n"), [Step::Forward(1, REQUEST.into())]);
        assert!(forwards(&mut keys, 0, REQUEST));
    }

    #[test]
    fn a_request_behind_another_or_in_pieces_goes_to_the_server() {
        let mut keys = Keys::default();
        assert!(forwards(&mut keys, 0, REQUEST) && keys.on_reply(0, VALUE).is_empty());
        assert!(forwards(&mut keys, 1, b"cmd=put ") && forwards(&mut keys, 1, REQUEST));
        assert!(forwards(&mut keys, 2, &REQUEST.repeat(2)) && keys.on_reply(2, VALUE).is_empty());
        assert!(forwards(&mut keys, 2, REQUEST));
    }
}
