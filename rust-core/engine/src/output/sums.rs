//! Hashing rows for the audit, a column at a time.
//!
//! A value is hashed as it was fetched, in a form that no widening of its column changes. Checkpoints hold these
//! sums and ids, so nothing here may give another result in a later release.

use arrow_array::{
    Array, ArrowPrimitiveType, RecordBatch,
    cast::AsArray,
    types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, Time32SecondType},
};
use hana_wire::{Kind, Value, calendar::TICKS_PER_DAY};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    model::{Column, Family, Lane, Position, SumId, Sums},
    plan::TablePlan,
};

/// Exact numbers are brought to this scale, and may wrap.
const COMMON_SCALE: u32 = 38;

/// The columns of one plan that are summed.
pub struct Summer {
    key_at: Vec<usize>,
    /// The sum of the keys' own hashes.
    key_id: SumId,
    columns: Vec<SummedColumn>,
}

struct SummedColumn {
    at: usize,
    id: SumId,
    /// It is being backfilled, so its old images are NULL in the sink.
    is_filling: bool,
}

impl Summer {
    pub fn new(plan: &TablePlan) -> Self {
        let key_form = String::from_iter(plan.key_at.iter().map(|at| form(plan.column(*at))));
        let id_of = |text: String| (xxh3_64(format!("{key_form}\0{text}").as_bytes()) as SumId).max(Sums::ROWS + 1);
        let is_summed = |at: &usize| !plan.key_at.contains(at) && !plan.unfilled.in_all_images.contains(at);
        let column = |at: usize| {
            let column = plan.column(at);
            // A column that has left the plan and come back is another one.
            let backfill = plan.backfills.iter().rfind(|backfill| backfill.columns.contains(&column.name));
            let id = id_of(format!("{}\0{}\0{}", column.name, form(column), backfill.map_or(0, |last| last.number)));
            SummedColumn { at, id, is_filling: plan.unfilled.in_old_images.contains(&at) }
        };
        let columns = (0..plan.fetched.len()).filter(is_summed).map(column).collect();
        Self { key_at: plan.key_at.clone(), key_id: id_of(String::new()), columns }
    }

    pub fn zeros(&self) -> Sums {
        Sums::zeros([Sums::ROWS, self.key_id].into_iter().chain(self.columns.iter().map(|column| column.id)))
    }

    /// Fits a lane's sums to these columns. Those of a snapshot or backfill that is yet to begin are known to be zero.
    pub fn fit(&self, lane: &mut Lane) {
        let (audit, zeros) = (&mut lane.audit, self.zeros());
        if lane.position == Position::Snapshot(None) {
            if lane.resend.is_none() {
                audit.emitted = zeros.clone();
            }
            let filling = self.columns.iter().filter(|column| column.is_filling);
            filling.for_each(|column| audit.emitted.set(column.id, 0));
        }
        audit.is_complete = zeros.0.iter().all(|(id, _)| audit.emitted.get(*id).is_some());
        audit.count(&[zeros.clone(), zeros]);
    }

    /// The places of the columns among these ids.
    pub fn places(&self, ids: &[SumId]) -> Vec<usize> {
        let is_key_off = ids.contains(&self.key_id) || ids.contains(&Sums::ROWS);
        let others = self.columns.iter().filter(|column| ids.contains(&column.id)).map(|column| column.at);
        if is_key_off { self.key_at.clone() } else { others.collect() }
    }

    /// The sums of the rows under each list of weights, where 1 adds a row, -1 takes it away and 0 leaves it out.
    pub fn weigh<const N: usize>(&self, rows: &RecordBatch, weights: [&[i64]; N]) -> [Sums; N] {
        let (keys, mut hashes) = (self.keys(rows), Vec::new());
        let mut sums = weights.map(|weights| {
            let mut sums = Sums(vec![(Sums::ROWS, weights.iter().sum::<i64>() as u64)]);
            sums.set(self.key_id, weighted(&keys, weights.iter().copied()));
            sums
        });
        for SummedColumn { at, id, is_filling } in &self.columns {
            hash_column(rows, *at, &keys, &mut hashes);
            let least = if *is_filling { 0 } else { -1 };
            for (sums, weights) in sums.iter_mut().zip(weights) {
                // Two columns whose ids are the same share a sum.
                let sum = weighted(&hashes, weights.iter().map(|weight| least.max(*weight)));
                sums.set(*id, sums.get(*id).unwrap_or(0).wrapping_add(sum));
            }
        }
        sums
    }

    /// One hash for each row, of all its columns.
    pub fn rows(&self, rows: &RecordBatch) -> Vec<u64> {
        let (keys, mut hashes) = (self.keys(rows), Vec::new());
        let mut all = keys.clone();
        for column in &self.columns {
            hash_column(rows, column.at, &keys, &mut hashes);
            all.iter_mut().zip(&hashes).for_each(|(row, hash)| *row = row.rotate_left(5).wrapping_mul(3) ^ hash);
        }
        all
    }

    fn keys(&self, rows: &RecordBatch) -> Vec<u64> {
        let (mut keys, mut hashes) = (vec![0; rows.num_rows()], Vec::new());
        for at in &self.key_at {
            hash_column(rows, *at, &keys, &mut hashes);
            keys.iter_mut().zip(&hashes).for_each(|(key, hash)| *key = key.rotate_left(1).wrapping_add(*hash));
        }
        keys
    }
}

/// The same for two types if a value that fits both has one hash.
fn form(Column { hana_type, .. }: &Column) -> String {
    match hana_type.family() {
        Family::Integer { .. } | Family::Decimal { .. } | Family::Boolean => "exact".to_owned(),
        Family::Real | Family::Double => "float".to_owned(),
        Family::Date | Family::SecondDate | Family::Timestamp => "ticks".to_owned(),
        Family::Text | Family::TextLob | Family::Binary | Family::BinaryLob => "bytes".to_owned(),
        // Its numbers are padded to its length.
        Family::Alphanum => format!("alphanum {}", hana_type.length),
        Family::FloatingDecimal => "digits".to_owned(),
        Family::Time | Family::Spatial | Family::Vector | Family::Array | Family::Unknown => hana_type.name.clone(),
    }
}

fn weighted(hashes: &[u64], weights: impl Iterator<Item = i64>) -> u64 {
    hashes.iter().zip(weights).fold(0, |sum, (hash, weight)| sum.wrapping_add(hash.wrapping_mul(weight as u64)))
}

/// Each value's hash under its row's seed, and 0 for NULL.
fn hash_column(rows: &RecordBatch, at: usize, seeds: &[u64], out: &mut Vec<u64>) {
    let column = &**rows.column(at);
    let exact = |scale: i8| {
        let factor = 10i128.wrapping_pow(COMMON_SCALE.saturating_add_signed(-i32::from(scale)));
        move |units: i128| units.wrapping_mul(factor).to_le_bytes()
    };
    let (whole, each) = (exact(0), seeds.iter().enumerate());
    out.clear();
    match Kind::of(rows.schema_ref().field(at)) {
        Kind::Integer => hash_numbers::<Int64Type, 16>(column, seeds, out, |number| whole(number.into())),
        Kind::Decimal { scale } => hash_numbers::<Decimal128Type, 16>(column, seeds, out, exact(scale)),
        Kind::Real => hash_numbers::<Float32Type, 8>(column, seeds, out, |real| f64::from(real).to_le_bytes()),
        Kind::Double => hash_numbers::<Float64Type, 8>(column, seeds, out, f64::to_le_bytes),
        Kind::Timestamp => hash_numbers::<Int64Type, 8>(column, seeds, out, i64::to_le_bytes),
        Kind::Time => hash_numbers::<Time32SecondType, 4>(column, seeds, out, i32::to_le_bytes),
        Kind::Date => hash_numbers::<Date32Type, 8>(column, seeds, out, |day| {
            i64::from(day).wrapping_mul(TICKS_PER_DAY).to_le_bytes()
        }),
        Kind::Boolean => {
            let flags = column.as_boolean();
            out.extend(each.map(|(row, seed)| xxh3_64_with_seed(&whole(flags.value(row).into()), *seed)));
        }
        Kind::Text | Kind::FloatingDecimal => {
            let texts = column.as_string::<i32>();
            hash_bytes(texts.value_offsets(), texts.value_data(), seeds, out);
        }
        Kind::Binary => {
            let binaries = column.as_binary::<i32>();
            hash_bytes(binaries.value_offsets(), binaries.value_data(), seeds, out);
        }
        kind @ Kind::List(_) => out.extend(each.map(|(row, seed)| {
            let Value::List(items) = Value::at(column, &kind, row) else { return 0 };
            let item = |hash, item: &Value| {
                xxh3_64_with_seed(item.to_string().as_bytes(), hash ^ u64::from(*item == Value::Null))
            };
            items.iter().fold(xxh3_64_with_seed(&[], *seed), item)
        })),
    }
    if let Some(nulls) = column.nulls() {
        out.iter_mut().zip(nulls).for_each(|(hash, is_valid)| *hash *= u64::from(is_valid));
    }
}

fn hash_numbers<T: ArrowPrimitiveType, const N: usize>(
    column: &dyn Array,
    seeds: &[u64],
    out: &mut Vec<u64>,
    bytes: impl Fn(T::Native) -> [u8; N],
) {
    let values = column.as_primitive::<T>().values();
    out.extend(values.iter().zip(seeds).map(|(value, seed)| xxh3_64_with_seed(&bytes(*value), *seed)));
}

fn hash_bytes(offsets: &[i32], data: &[u8], seeds: &[u64], out: &mut Vec<u64>) {
    let values = offsets.windows(2).map(|ends| &data[ends[0] as usize..ends[1] as usize]);
    out.extend(values.zip(seeds).map(|(value, seed)| xxh3_64_with_seed(value, *seed)));
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Decimal128Array, Int64Array, StringArray};

    use super::*;

    fn sums(keys: [i64; 2], values: ArrayRef) -> Sums {
        let rows =
            RecordBatch::try_from_iter([("K", Arc::new(Int64Array::from(keys.to_vec())) as ArrayRef), ("V", values)]);
        let summer =
            Summer { key_at: vec![0], key_id: 1, columns: vec![SummedColumn { at: 1, id: 2, is_filling: false }] };
        let [sums] = summer.weigh(&rows.unwrap(), [&[1, 1]]);
        sums
    }

    #[test]
    fn a_swap_an_empty_text_and_another_key_each_change_a_sum() {
        let texts = |values: [Option<&str>; 2]| Arc::new(StringArray::from(values.to_vec()));
        let all = [
            sums([1, 2], texts([Some("a"), None])),
            sums([1, 2], texts([None, Some("a")])),
            sums([1, 2], texts([Some("a"), Some("")])),
            sums([1, 3], texts([Some("a"), None])),
        ];
        assert!((0..all.len()).all(|at| !all[..at].contains(&all[at])));
        assert_eq!(all[0], sums([2, 1], texts([None, Some("a")])));
    }

    /// Checkpoints hold such sums.
    #[test]
    fn a_number_has_one_sum_in_any_width_and_in_any_release() {
        let decimals = Decimal128Array::from(vec![700, -100]).with_precision_and_scale(38, 2).unwrap();
        assert_eq!(sums([1, 2], Arc::new(Int64Array::from(vec![7, -1]))), sums([1, 2], Arc::new(decimals.clone())));
        assert_eq!(sums([1, 2], Arc::new(decimals)).0, [(0, 2), (1, 5451662389468290085), (2, 7199205865822091828)]);
    }
}
