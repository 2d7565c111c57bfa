//! Statements about the connection itself.

use super::{Sql, number, sql};

/// Writers queue behind a waiting lock request, so none of ours may wait long.
pub fn short_lock_wait() -> Sql {
    sql!("SET TRANSACTION LOCK WAIT TIMEOUT 1000")
}

pub fn one_snapshot() -> Sql {
    sql!("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
}

pub fn is_ours(connection: i64, application: &str) -> Sql {
    sql!(
        "SELECT 1 FROM SYS.M_SESSION_CONTEXT WHERE CONNECTION_ID = {connection} AND \"KEY\" = 'APPLICATION' AND \"VALUE\" = {application}",
        connection,
        application
    )
}

pub fn cancel(connection: i64) -> Sql {
    sql!("ALTER SYSTEM CANCEL SESSION '{connection}'", connection = number(connection))
}
