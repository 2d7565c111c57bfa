//! Flink's `BinaryRowData`, byte for byte as Flink's own serializer writes it, since Flink compares
//! rows by their bytes.
//!
//! A row is a kind byte and null bits, then eight bytes for each field, then the long values. Rows
//! are measured first, and then written a column at a time, so the inner loops never branch on a type.

mod cells;
mod fields;

use self::cells::Cells;

/// Rows that are measured and ready to write.
pub struct Rows {
    fields: Vec<Box<dyn Cells>>,
    /// For each row: where its values are in the fields, and its kind.
    picks: Vec<u32>,
    kinds: Vec<u8>,
    sizes: Vec<usize>,
}

/// Where a row starts in the output, and how much of it is written.
#[derive(Clone, Copy)]
struct Place {
    start: usize,
    used: usize,
}

const LENGTH_BYTES: usize = 4;

impl Rows {
    fn new(fields: Vec<Box<dyn Cells>>, picks: Vec<u32>, kinds: Vec<u8>) -> Self {
        let mut sizes = vec![header_bytes(fields.len()) + 8 * fields.len(); picks.len()];
        fields.iter().for_each(|field| field.measure(&picks, &mut sizes));
        Self { fields, picks, kinds, sizes }
    }

    pub fn count(&self) -> usize {
        self.picks.len()
    }

    pub fn length(&self) -> usize {
        self.sizes.iter().sum::<usize>() + LENGTH_BYTES * self.count()
    }

    /// Writes each row after its length, into zeroed bytes.
    pub fn write(&self, out: &mut [u8]) {
        let header = header_bytes(self.fields.len());
        let mut places = Vec::with_capacity(self.count());
        let mut end = 0;
        for (size, kind) in self.sizes.iter().zip(&self.kinds) {
            let start = end + LENGTH_BYTES;
            out[end..start].copy_from_slice(&(*size as u32).to_le_bytes());
            out[start] = *kind;
            places.push(Place { start, used: header + 8 * self.fields.len() });
            end = start + size;
        }
        // A few rows at a time stay in the fastest cache while all the columns pass over them.
        let together = (16 << 10) / (end / self.count().max(1)).max(1);
        for (picks, places) in self.picks.chunks(together.max(16)).zip(places.chunks_mut(together.max(16))) {
            for (index, field) in self.fields.iter().enumerate() {
                field.write(picks, places, header + 8 * index, index + 8, out);
            }
        }
    }
}

fn header_bytes(fields: usize) -> usize {
    (fields + 71) / 64 * 8
}
