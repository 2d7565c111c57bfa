//! What the threads of one group tell each other.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;

use crate::{
    config::Config,
    db::Signal,
    modes::{
        Source,
        log::{capture::Capture, life::reconcile::Site, stored::records::Record},
    },
};

pub struct Board {
    /// The source that founded the group, for the options that all members have.
    pub founder: Arc<Source>,
    pub site: Site,
    /// The captures whose backlog is being sealed by itself.
    pub backlogs: Mutex<BTreeSet<Capture>>,
    /// The capture whose record a step of a compare may hold. That step seals it too.
    pub comparing: Mutex<Option<Capture>>,
    /// The members' records, as the sealer last read them.
    pub records: Mutex<Vec<Record>>,
    /// The captures that a check has found upkeep for.
    pub unsettled: Mutex<BTreeSet<Capture>>,
    /// Something has changed that may be a gap.
    pub wants_check: Signal,
}

impl Board {
    pub fn new(founder: Arc<Source>, site: Site) -> Self {
        let (backlogs, comparing, records, unsettled, wants_check) = Default::default();
        Self { founder, site, backlogs, comparing, records, unsettled, wants_check }
    }

    pub fn config(&self) -> &Config {
        &self.founder.config
    }
}
