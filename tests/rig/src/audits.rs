//! Having the jobs audit at full speed, as `hana-cdc verify` does, from a connection that no fault is aimed at.

use crate::{Job, Sandbox};

impl Sandbox {
    /// Gives the request's number, unless somebody holds a record or the capture schema is not there.
    pub fn try_ask_audit(&mut self) -> Option<i64> {
        let cdc = self.capture_schema.clone();
        let number = self.db.try_rows(&format!("SELECT COALESCE(MAX(RELOADS), 0) + 1 FROM {cdc}.CAPTURES")).ok()?[0][0]
            .parse()
            .ok()?;
        self.db.try_run(&format!("UPDATE {cdc}.SLOT_CAPTURES SET AUDIT_REQUEST = {number}")).ok()?;
        self.db
            .try_run(&format!("UPDATE {cdc}.CAPTURES SET RELOADS = {number}, REVISION = REVISION + 1"))
            .ok()
            .map(|_| number)
    }

    pub fn ask_audit(&mut self) -> i64 {
        let mut number = None;
        crate::wait_until("an audit is asked for", || {
            number = self.try_ask_audit();
            number.is_some()
        });
        number.unwrap()
    }

    /// What the slots that have answered the request say of their audits.
    pub fn audit_answers(&mut self, request: i64) -> Vec<String> {
        let answers = format!(
            "SELECT AUDIT_STATUS FROM {}.SLOT_CAPTURES WHERE AUDIT_STATUS LIKE '%\"request\":{request}}}%'",
            self.capture_schema
        );
        self.db.try_rows(&answers).unwrap_or_default().concat()
    }

    /// Runs the sandbox's only job through a whole audit.
    #[track_caller]
    pub fn await_audit(&mut self, job: &mut Job) -> String {
        let request = self.ask_audit();
        job.until(|_| !self.audit_answers(request).is_empty());
        self.audit_answers(request).remove(0)
    }
}
