//! A result that is encoded once and then served from memory, so that a benchmark measures its
//! client.

/// The encoded rows, and where each ends.
#[derive(Default)]
pub struct Recording {
    pub bytes: Vec<u8>,
    pub ends: Vec<usize>,
}

pub struct Player {
    recording: std::sync::Arc<Recording>,
    played: usize,
    total: usize,
}

impl Player {
    pub fn new(recording: std::sync::Arc<Recording>, times: usize) -> Self {
        Self { played: 0, total: recording.ends.len().saturating_mul(times), recording }
    }

    /// Appends up to `count` rows, stopping once `out` holds `limit` bytes. Returns how many, and
    /// whether they were the last.
    pub fn play(&mut self, count: usize, limit: usize, out: &mut Vec<u8>) -> (usize, bool) {
        let Recording { bytes, ends } = &*self.recording;
        let (first, end) = (self.played, self.total.min(self.played.saturating_add(count)));
        while self.played < end && out.len() < limit {
            let row = self.played % ends.len();
            let rows = (end - self.played).min(ends.len() - row).min(1024);
            out.extend_from_slice(&bytes[if row == 0 { 0 } else { ends[row - 1] }..ends[row + rows - 1]]);
            self.played += rows;
        }
        (self.played - first, self.played == self.total)
    }
}
