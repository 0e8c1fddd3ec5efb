//! Most containers forbid io_uring, wholly or in part. There `auto` must serve all the same, and say why.

use std::io;

use libc::{
    EINVAL, ENOMEM, ENOSYS, EPERM, SYS_io_uring_enter, SYS_io_uring_register, SYS_io_uring_setup,
};

use crate::harness::{Program, Server, Value, child};

const REFUSALS: [(i64, i32); 7] = [
    // A kernel before 6.1 knows neither the ring's flags nor its buffers. A later one may lack locked memory.
    (SYS_io_uring_setup, EINVAL),
    (SYS_io_uring_register, EINVAL),
    (SYS_io_uring_setup, ENOMEM),
    (SYS_io_uring_setup, EPERM),
    (SYS_io_uring_setup, ENOSYS),
    (SYS_io_uring_register, EPERM),
    (SYS_io_uring_enter, EPERM),
];

fn spawn(driver: &str, (syscall, errno): (i64, i32)) -> Server {
    eprintln!("with system call {syscall} failing with errno {errno}");
    let refuse = |command: &mut _| child::refuse_syscall(command, syscall, errno);
    Server::spawn(Program::Tutti { shards: 4 }, &["--io-driver", driver], refuse)
}

fn complaint(server: &Server) -> Option<String> {
    server.log().lines().find(|line| line.contains("io_uring is unavailable")).map(str::to_owned)
}

#[test]
fn auto_falls_back_to_epoll_and_logs_the_reason() {
    // A machine that itself forbids io_uring may give its own reason before the filter gives ours.
    let own_complaint = complaint(
        &Server::spawn(Program::Tutti { shards: 1 }, &["--io-driver", "auto"], |_| {}).ready(),
    );
    for refusal @ (_, errno) in REFUSALS {
        let server = spawn("auto", refusal).ready();
        let mut client = server.client();
        assert_eq!(client.info("server", "io_driver"), "epoll");
        assert_eq!(client.pipeline(["MSET a 1 b 2 c 3", "INCR c"]), [Value::ok(), Value::Int(4)]);
        let complaint = complaint(&server).expect("the log says that io_uring is unavailable");
        assert!(
            complaint.contains(&io::Error::from_raw_os_error(errno).to_string())
                || own_complaint.is_some()
        );
    }
}

#[test]
fn asking_for_io_uring_is_an_error() {
    for driver in [
        "io_uring",
        #[cfg(feature = "glommio")]
        "glommio",
    ] {
        for refusal in REFUSALS {
            let mut server = spawn(driver, refusal);
            assert_eq!(server.wait_for_exit().code(), Some(1));
            assert!(server.log().contains("io_uring"));
        }
    }
}

#[test]
fn asking_for_epoll_draws_no_complaint() {
    let server = spawn("epoll", REFUSALS[0]).ready();
    assert!(server.client().is_served());
    assert_eq!(complaint(&server), None);
}
