use crate::error::{Result, fail};
pub fn serve(_: &std::sync::Arc<crate::server::Server>, _: std::net::TcpStream) -> Result<()> { fail(7, "the PostgreSQL protocol") }
