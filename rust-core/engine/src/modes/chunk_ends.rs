//! Where the chunks of a lane end.

use std::collections::VecDeque;

use crate::{
    db::Session,
    model::{Cut, Key, Result},
    plan::{TablePlan, partition},
};

/// HANA scans the table for each chunk, so a tiny chunk size is raised to stay below this many.
const MOST_CHUNKS: i64 = 2000;

/// The ends that are still to come, once they are planned.
#[derive(Default)]
pub struct ChunkEnds(Option<VecDeque<Key>>);

impl ChunkEnds {
    /// The end of the chunk after this key, unless it is the lane's last. `rows` and `lanes` are the whole table's.
    pub fn next(
        &mut self,
        session: &mut Session,
        plan: &TablePlan,
        cuts: &[Cut],
        after: Option<&Key>,
        (rows, lanes, chunk_rows): (i64, usize, usize),
    ) -> Result<Option<Key>> {
        let (up_to, step) = (|through| within(cuts, after, through), (chunk_rows as i64).max(rows / MOST_CHUNKS));
        let ends = match &mut self.0 {
            Some(ends) => ends,
            unplanned if rows / lanes.max(1) as i64 > step => {
                unplanned.insert(partition::chunk_ends(session, plan, &up_to(None), rows, step)?.into())
            }
            unplanned => unplanned.insert(VecDeque::new()),
        };
        // A sample can miss any number of rows, and a lane can hold far more than its share.
        if rows / 2 > step
            && let Some(end) = partition::earlier_end(session, plan, &up_to(ends.front().cloned()), step)?
        {
            ends.push_front(end);
        }
        Ok(ends.front().cloned())
    }

    /// The chunk that [`ChunkEnds::next`] has given is done.
    pub fn pass(&mut self) {
        self.0.iter_mut().for_each(|ends| drop(ends.pop_front()));
    }
}

pub fn within(cuts: &[Cut], after: Option<&Key>, through: Option<Key>) -> Vec<Cut> {
    [cuts, &[Cut::Key { after: after.cloned(), through }]].concat()
}
