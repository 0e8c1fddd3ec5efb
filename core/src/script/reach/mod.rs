//! Which keys a script can reach.
